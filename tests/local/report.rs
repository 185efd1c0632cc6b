//! report.html, in a real browser.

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
    overflows: page.documentElement.scrollWidth > page.documentElement.clientWidth,
  }));"></iframe>"#;

fn view(lab: &Lab, outcome: &Outcome, width: u32) -> Value {
    std::fs::copy(outcome.folder().join("report.html"), lab.path("report.html")).unwrap();
    let mut browser = Command::new("chromium");
    browser.args([
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-background-networking",
    ]);
    browser.args([
        "--disable-component-update",
        "--disable-sync",
        "--host-resolver-rules=MAP * ~NOTFOUND",
    ]);
    browser
        .args(["--allow-file-access-from-files", "--dump-dom"])
        .arg(format!("--user-data-dir={}", lab.path("browser").display()));
    // Chromium does not start as root with its sandbox on.
    if std::os::unix::fs::MetadataExt::uid(&lab.path("report.html").metadata().unwrap()) == 0 {
        browser.arg("--no-sandbox");
    }
    let page = browser
        .arg(lab.write("probe.html", PROBE.replace("WIDTH", &width.to_string())))
        .output()
        .unwrap()
        .stdout;
    let page = String::from_utf8(page).unwrap();
    let mut pieces = page
        .split_once("<body>")
        .unwrap()
        .1
        .split_once("</body>")
        .unwrap()
        .0
        .split('%');
    let mut json = pieces.next().unwrap().as_bytes().to_vec();
    pieces.for_each(|piece| {
        json.extend(
            [u8::from_str_radix(&piece[..2], 16).unwrap()]
                .iter()
                .chain(&piece.as_bytes()[2..]),
        )
    });
    serde_json::from_slice(&json).unwrap()
}

#[test]
#[ignore = "needs Chromium"]
fn the_report_shows_everything_and_users_text_stays_text() {
    let (lab, mut table) = (Lab::new(), Table::experiment(4000, 2));
    table
        .rows
        .iter_mut()
        .flatten()
        .filter(|cell| ["mail", "r0"].contains(&cell.as_str()))
        .for_each(|cell| *cell = HOSTILE.into());
    (table.names[1], table.rows[0][5]) = (format!("x{HOSTILE}"), String::new());
    let outcome = lab.run(&auto_spec(lab.write("data.csv", table.csv())));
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
                "curves",
                "importance",
                "timeline"
            ])
        );
        assert_eq!(
            [&seen["foreign"], &seen["drawn"], &seen["overflows"]],
            [&json!(0), &json!(4), &json!(false)],
            "at {width}"
        );
        for text in [
            &format!("{HOSTILE} for all"),
            &format!("x{HOSTILE} <= "),
            "1 rows have no arm or no outcome",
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
    assert_eq!(view(&lab, &scored, 1100)["sections"], json!(["actions", "timeline"]));
}
