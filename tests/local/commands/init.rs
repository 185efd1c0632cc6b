//! `policyjob init` finds each column's role, and prints a job that runs.

use std::path::Path;
use std::process::Command;

use policyjob::api::yaml;
use serde_json::{Value, json};

use crate::support::table::Table;
use crate::support::{BINARY, Lab, real_data, repository};

struct PrintedJob {
    text: String,
    train: Value,
}

fn init(data: &Path) -> PrintedJob {
    let output = Command::new(BINARY).arg("init").arg(data).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let text = String::from_utf8(output.stdout).unwrap();
    let train = yaml::documents(&text).unwrap()[0]["spec"]["train"].clone();
    PrintedJob { text, train }
}

/// The id, the treatment, its control, the outcome, and how many features there are.
fn roles(train: &Value) -> Value {
    json!([
        train["id"],
        train["treatment"]["column"],
        train["treatment"]["control"],
        train["outcome"]["column"],
        train["features"].as_array().unwrap().len()
    ])
}

#[test]
fn the_job_runs_as_it_is_printed_whatever_the_names() {
    let mut table = Table::experiment(900, 2).changed("arm", |arm| {
        arm.replace("none", "No").replace("mail", "a\n# \"b\": [c]")
    });
    table.rename("x0", "on");
    table.rename("x1", "x: [1]*\\");
    let lab = Lab::new();
    let PrintedJob { text, train } =
        init(&lab.write("My Test (2).csv", format!("A title\n\n{}", table.separated(b';'))));
    assert_eq!(roles(&train), json!(["id", "arm", "No", "y", 3]));
    assert!(text.contains("#   \"call\" ("), "{text}");
    assert_eq!(train["features"], json!(["on", "x: [1]*\\", "region"]), "{text}");
    assert_eq!(
        lab.run_file(&lab.write("job.yaml", text)).result()["rows"]["scored"],
        900
    );
    assert_eq!(
        roles(&init(&repository("examples/coupons-simulated.csv")).train),
        json!(["customer", "coupon", "none", "bought", 4])
    );
}

#[test]
#[cfg_attr(not(test_data), ignore = "needs POLICYJOB_TEST_DATA")]
fn it_finds_the_roles_in_published_experiments() {
    let experiments = [
        ("hillstrom.csv", json!([null, "segment", "No E-Mail", "visit", 8])),
        ("starbucks_train.csv", json!(["ID", "Promotion", "No", "purchase", 7])),
        (
            "social_pressure.csv",
            json!([null, "messages", "Control", "primary2006", 4]),
        ),
    ];
    for (file, expected) in experiments {
        assert_eq!(roles(&init(&real_data(file)).train), expected);
    }
}
