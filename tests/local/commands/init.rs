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
    init_with(data, &[])
}

fn init_with(data: &Path, flags: &[&str]) -> PrintedJob {
    let output = Command::new(BINARY).arg("init").arg(data).args(flags).output().unwrap();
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
        train["features"].as_array().map_or(0, Vec::len)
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
        ("trials/nsw_mixtape.csv", json!(["rownames", "treat", "0", null, 10])),
        (
            "trials/bruhn2016.csv",
            json!(["school", "treatment", "0", "outcome.test.score", 13]),
        ),
        (
            "trials/app_engagement_push.csv",
            json!([null, "push_assigned", "0", null, 1]),
        ),
        ("trials/obd_bts_men.csv", json!([null, null, null, null, 40])),
        ("trials/qss_resume.csv", json!([null, null, null, null, 4])),
        ("trials/control_group.csv", json!([null, null, null, null, 10])),
        ("trials/ihdp_npci_1.csv", json!([null, null, null, null, 30])),
    ];
    for (file, expected) in experiments {
        assert_eq!(roles(&init(&real_data(file)).train), expected, "{file}");
    }
}

#[test]
fn with_weak_evidence_it_lists_the_candidates_and_the_job_is_refused_until_one_is_chosen() {
    let lab = Lab::new();
    let mut table = Table::experiment(900, 2);
    table.rename("y", "earnings");
    table.rename("arm", "letter");
    let data = lab.write("data.csv", table.csv());
    let open = init(&data);
    assert_eq!(roles(&open.train), json!(["id", null, null, null, 5]));
    assert!(
        open.text.contains("#   \"letter\" (\"call\", \"mail\", \"none\")"),
        "{}",
        open.text
    );
    let refused = lab.command(&lab.write("open.yaml", open.text)).output().unwrap();
    assert_eq!(refused.status.code(), Some(2));

    let chosen = init_with(&data, &["--treatment=LETTER", "--outcome=earnings", "--control=call"]);
    let outcome = lab.run_file(&lab.write("job.yaml", chosen.text));
    assert_eq!(
        outcome.result()["columns"],
        json!({"treatment": "letter", "control": "call", "outcome": "earnings"})
    );
}

#[test]
fn it_offers_a_cluster_a_propensity_and_a_derive_and_leaves_out_what_followed_the_treatment() {
    let row = |row: usize| {
        let is_treated = (row / 30).is_multiple_of(4);
        let (arm, chance) = if is_treated { ("drug", 0.25) } else { ("placebo", 0.75) };
        let doses = if is_treated { row % 3 } else { 0 };
        format!(
            "{},{},{arm},{chance},{doses},{}",
            row / 30,
            row % 7,
            ["it's cured", "ill"][row % 2]
        )
    };
    let table = Table::of("clinic,age,given,propensity,doses,outcome", (0..1200).map(row));
    let lab = Lab::new();
    let PrintedJob { text, train } = init(&lab.write("data.csv", table.csv()));
    assert_eq!(roles(&train), json!(["clinic", "given", "placebo", null, 1]), "{text}");
    assert_eq!(train["treatment"]["probabilityColumn"], "propensity");

    let edited = text
        .replace("# derive:", "derive:")
        .replace("#   \"outcome is it's", "  \"outcome is it's");
    let edited = edited.replace("column: # CHOOSE", "column: outcome is it's cured #");
    assert_eq!(
        lab.run_file(&lab.write("job.yaml", edited)).result()["rows"]["read"],
        1200
    );
}

#[test]
fn a_data_split_a_coordinate_and_an_income_get_no_role_and_churn_is_minimised() {
    let row = |row: usize| {
        let (split, arm) = (["train", "holdout"][row % 2], ["none", "SAVE10"][row / 2 % 2]);
        format!(
            "{},{split},{},{},{arm},{}",
            20_000 + 97 * row,
            row % 9,
            row % 11,
            row % 3 / 2
        )
    };
    let lab = Lab::new();
    let table = Table::of("income,split,x,y,coupon,crop", (0..400).map(row));
    assert_eq!(
        roles(&init(&lab.write("a.csv", table.csv())).train),
        json!([null, "coupon", "none", null, 4])
    );
    let table = Table::of("income,split,a,b,coupon,churn", (0..400).map(row));
    assert_eq!(
        init(&lab.write("b.csv", table.csv())).train["outcome"],
        json!({"column": "churn", "goal": "Minimize"})
    );
}
