//! report.html, in a real browser.

use std::os::unix::fs::MetadataExt;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::table::Table;
use crate::support::{Lab, Outcome, auto_spec, with};

const HOSTILE: &str = "</title><img src=x onerror=alert(1)><script>document.write('{{ 7 }}')</script>&amp;";

/// Frames the report at a width, and writes what the browser made of it into its own body.
const PROBE: &str = r#"<iframe src="report.html" style="width: WIDTHpx" onload="
  const page = this.contentDocument, all = (selector) => [...page.querySelectorAll(selector)];
  document.body.textContent = encodeURIComponent(JSON.stringify({
    verdict: page.querySelector('#verdict').innerText, text: page.body.innerText,
    sections: all('section').map((section) => section.id),
    foreign: all('script, img, link, iframe, [src], [href]').length,
    drawn: all('svg').filter((chart) => chart.getBBox().width > 50 && chart.clientHeight > 100).length,
    bands: all('polygon').filter((band) => band.getBBox().height > 1).length,
    overflows: page.documentElement.scrollWidth > page.documentElement.clientWidth,
  }));"></iframe>"#;

const BROWSER_FLAGS: [&str; 10] = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--allow-file-access-from-files",
    "--dump-dom",
];

/// Undoes JavaScript's `encodeURIComponent`.
fn percent_decoded(text: &str) -> Vec<u8> {
    let mut pieces = text.split('%');
    let mut bytes = pieces.next().unwrap().as_bytes().to_vec();
    for piece in pieces {
        let (hex, rest) = piece.split_at(2);
        bytes.push(u8::from_str_radix(hex, 16).unwrap());
        bytes.extend(rest.as_bytes());
    }
    bytes
}

/// What the probe sees of a result's report, in a window this wide.
fn view(lab: &Lab, outcome: &Outcome, width: u32) -> Value {
    let report = lab.path("report.html");
    std::fs::copy(outcome.folder().join("report.html"), &report).unwrap();
    let probe = lab.write("probe.html", PROBE.replace("WIDTH", &width.to_string()));

    let mut browser = Command::new("chromium");
    browser.args(BROWSER_FLAGS);
    browser.arg(format!("--user-data-dir={}", lab.path("browser").display()));
    // Chromium does not start as root with its sandbox on.
    if report.metadata().unwrap().uid() == 0 {
        browser.arg("--no-sandbox");
    }
    let page = String::from_utf8(browser.arg(probe).output().unwrap().stdout).unwrap();

    let (_, from_body) = page.split_once("<body>").unwrap();
    let (body, _) = from_body.split_once("</body>").unwrap();
    serde_json::from_slice(&percent_decoded(body)).unwrap()
}

#[test]
#[ignore = "needs Chromium"]
fn the_report_shows_everything_and_users_text_stays_text() {
    let lab = Lab::new();
    let mut table = Table::experiment(4000, 2)
        .changed("arm", |arm| arm.replace("mail", HOSTILE))
        .changed("region", |region| region.replace("r0", HOSTILE));
    table.rename("x0", &format!("x{HOSTILE}"));
    table.set(0, "y", "");
    let report = json!({"segments": ["region", format!("x{HOSTILE}")], "outcomes": ["x1"]});
    let job = with(auto_spec(lab.write("data.csv", table.csv())), json!({"report": report}));
    let outcome = lab.run(&job);
    for width in [1100, 390] {
        let seen = view(&lab, &outcome, width);
        assert!(
            seen["verdict"]
                .as_str()
                .unwrap()
                .starts_with("Personalize: the policy beats giving everyone "),
            "{seen}"
        );
        assert_eq!(
            seen["sections"],
            json!([
                "warnings",
                "values",
                "actions",
                "outline",
                "effects",
                "segments",
                "outcomes",
                "curves",
                "importance",
                "drift",
                "timeline"
            ])
        );
        assert_eq!(seen["foreign"], 0, "at {width}");
        assert_eq!(seen["drawn"], 4, "at {width}");
        assert!(seen["bands"].as_u64().unwrap() >= 4, "at {width}");
        assert_eq!(seen["overflows"], false, "at {width}");
        for text in [
            &format!("{HOSTILE} for all"),
            &format!("x{HOSTILE} <= "),
            "1 rows have no arm or no outcome",
            "Recommendation: Give each row the arm that the policy picks.",
            "in all (95% interval",
            "a few will show false differences",
            "Grow",
            "local",
        ] {
            assert!(seen["text"].as_str().unwrap().contains(text), "{text} is not in {seen}");
        }
    }
    let scored = lab.run(&with(
        auto_spec(lab.path("data.csv")),
        json!({"train": null, "score": {"policy": outcome.folder()}}),
    ));
    let seen = view(&lab, &scored, 1100);
    assert_eq!(seen["sections"], json!(["actions", "drift", "timeline"]));
    assert!(seen["verdict"].as_str().unwrap().starts_with("Personalize"), "{seen}");

    let log = with(
        job["train"].clone(),
        json!({"features": null, "policies": {"<img src=x>": {"path": outcome.folder()}}}),
    );
    let evaluated = lab.run(&json!({"evaluate": log, "report": report}));
    let seen = view(&lab, &evaluated, 390);
    let sections = [
        "doubts",
        "warnings",
        "comparison",
        "effects",
        "segments",
        "outcomes",
        "timeline",
    ];
    assert_eq!(seen["sections"], json!(sections));
    assert_eq!(seen["verdict"], "<img src=x> beats none.");
    assert_eq!([&seen["foreign"], &seen["overflows"]], [&json!(0), &json!(false)]);
}
