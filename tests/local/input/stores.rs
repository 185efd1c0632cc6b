//! Inputs and results in stores other than the local disk. S3 is among the cluster's tests.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};

use arrow_schema::DataType;
use serde_json::{Value, json};

use crate::support::outside::{job_on, lab_with, maker};
use crate::support::table::Table;
use crate::support::{Lab, Outcome, wait_until, with};

fn job(path: &str) -> Value {
    job_on(json!({"paths": [path]}), "id")
}

/// Answers one request for a file. The path says which ETag it gets, or that access is denied.
fn answer(mut stream: TcpStream, file: &[u8]) {
    let lines = BufReader::new(&stream).lines().map_while(Result::ok);
    let request: Vec<String> = lines
        .take_while(|line| !line.is_empty())
        .map(|line| line.to_lowercase())
        .collect();
    let header = |name: &str| request.iter().find_map(|line| line.strip_prefix(name));
    let tag = if request[0].contains("/weak") {
        "W/\"1\""
    } else {
        "\"1\""
    };
    let range = header("range: bytes=").and_then(|range| range.split_once('-'));
    let range = range.map(|(first, last)| (first.parse::<usize>().unwrap(), last.parse::<usize>().unwrap()));

    let (status, body) = match range {
        _ if request[0].contains("/denied") => ("403 Forbidden".to_owned(), &[][..]),
        _ if header("if-match: ").is_some_and(|wanted| wanted != tag) => ("412 Precondition Failed".into(), &[][..]),
        Some((first, last)) => {
            let status = format!(
                "206 Partial Content\r\nContent-Range: bytes {first}-{last}/{}",
                file.len()
            );
            (status, &file[first..=last])
        }
        None => ("200 OK".into(), file),
    };
    let head = format!(
        "HTTP/1.1 {status}\r\nETag: {tag}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n",
        body.len()
    );
    stream.write_all(head.as_bytes()).unwrap();
    if !request[0].starts_with("head") {
        stream.write_all(body).unwrap();
    }
}

fn run_in(lab: &Lab, job: &Value, variables: &[(&str, &str)]) -> Outcome {
    let mut command = lab.command(&lab.job_file(job));
    command
        .arg("--split-bytes=20000")
        .env("NO_PROXY", "*")
        .envs(variables.iter().copied());
    command.output().unwrap().into()
}

#[test]
fn a_file_on_a_web_server_is_read_with_a_strong_etag_or_a_weak_one() {
    let lab = Lab::new();
    let file = Table::experiment(2000, 2).parquet(DataType::Float64, 2000);
    lab.write("data.parquet", &file);
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || listener.incoming().for_each(|stream| answer(stream.unwrap(), &file)));

    let local = lab.run(&job("data.parquet")).bits();
    let served = |name: &str| run_in(&lab, &job(&format!("http://{address}/{name}")), &[]);
    assert_eq!(served("strong%20tag").bits(), local);
    assert_eq!(served("weak").bits(), local);
    assert!(served("denied").failure().contains("access was denied"));
}

struct Azurite(Child);

impl Drop for Azurite {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}

#[test]
#[ignore = "needs Azurite and deltalake"]
fn folders_globs_delta_tables_and_results_work_on_azurite() {
    const KEY: &str = "dGVzdC1rZXk=";
    let lab = lab_with(&["delta"], 2000);
    for (index, part) in Table::experiment(2000, 2).parts(3).iter().enumerate() {
        lab.write(&format!("in/{index}.csv"), part.csv());
    }

    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let mut server = Command::new(std::env::var("POLICYJOB_TEST_AZURITE").unwrap_or("azurite-blob".into()));
    server.args(["--blobHost", "127.0.0.1", "--blobPort", &address.port().to_string()]);
    server.args([
        "--inMemoryPersistence",
        "--disableTelemetry",
        "--skipApiVersionCheck",
        "--silent",
    ]);
    let _server = Azurite(
        server
            .env("AZURITE_ACCOUNTS", format!("shop:{KEY}"))
            .stdout(Stdio::null())
            .spawn()
            .unwrap(),
    );
    wait_until("Azurite", 120, || TcpStream::connect(address).is_ok());

    let endpoint = format!("http://{address}/shop");
    let variables = [
        ("AZURE_STORAGE_ACCOUNT_NAME", "shop"),
        ("AZURE_STORAGE_ACCOUNT_KEY", KEY),
        ("AZURE_STORAGE_ENDPOINT", &endpoint),
        ("AZURE_ALLOW_HTTP", "true"),
    ];
    assert!(
        maker(&lab, "azure")
            .env("NO_PROXY", "*")
            .envs(variables)
            .status()
            .unwrap()
            .success()
    );

    for path in ["in", "in/*.csv", "edited"] {
        let remote = with(
            job(&format!("az://crm/{path}")),
            json!({"output": {"path": format!("az://crm/out-{}", path.len())}}),
        );
        let outcome = run_in(&lab, &remote, &variables);
        assert_eq!(outcome.bits_of_rows(), lab.run(&job(path)).bits_of_rows(), "{path}");
        assert_eq!(run_in(&lab, &remote, &variables).result()["reused"], true);
    }
}
