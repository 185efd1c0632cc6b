//! Published experiments: the right effects, and no finding of bias that is false.

use serde_json::{Value, json};

use super::assert_covers;
use crate::support::{Lab, Outcome, hillstrom, real_data, with};

fn run(lab: &Lab, file: &str, [treatment, control, outcome]: [&str; 3], features: &[&str], more: Value) -> Outcome {
    let train = json!({
        "input": {"paths": [real_data(file)]},
        "features": features,
        "treatment": {"column": treatment, "control": control},
        "outcome": {"column": outcome},
    });
    lab.run(&json!({"train": with(train, more)}))
}

fn doubts(outcome: &Outcome) -> Vec<&str> {
    let doubts = outcome.result()["doubts"].as_array().into_iter().flatten();
    doubts.map(|doubt| doubt["code"].as_str().unwrap()).collect()
}

#[test]
#[cfg_attr(not(test_data), ignore = "needs POLICYJOB_TEST_DATA")]
fn hillstroms_mens_e_mail_is_shown_to_raise_spend() {
    let lab = Lab::new();
    let changes = json!({"train": {"outcome": {"column": "spend"}, "learner": null}, "score": null});
    let outcome = lab.run(&with(hillstrom(real_data("hillstrom.csv")), changes));
    let effect = &outcome.evaluation()["treatments"]["Mens E-Mail"]["effect"];
    assert!((effect["value"].as_f64().unwrap() - 0.77).abs() < 0.02, "{effect}");
    assert!(effect["low"].as_f64().unwrap() > 0.4, "{effect}");
    assert_eq!(doubts(&outcome), [""; 0]);
}

#[test]
#[cfg_attr(not(test_data), ignore = "needs POLICYJOB_TEST_DATA")]
fn sound_trials_are_not_put_in_doubt() {
    let lab = Lab::new();
    let quick = || json!({"learner": {"kind": "Tree"}});
    let jobs: [(&str, [&str; 3], &[&str]); 5] = [
        (
            "trials/nsw_mixtape.csv",
            ["treat", "0", "re78"],
            &["age", "educ", "black", "hisp", "marr", "re74", "re75"],
        ),
        ("trials/qss_resume.csv", ["race", "white", "call"], &["sex"]),
        ("starbucks_train.csv", ["Promotion", "No", "purchase"], &["V*"]),
        (
            "social_pressure.csv",
            ["messages", "Control", "primary2006"],
            &["sex", "yearofbirth", "primary2004"],
        ),
        (
            "trials/app_engagement_push.csv",
            ["push_assigned", "0", "in_app_purchase"],
            &["constant"],
        ),
    ];
    for (file, roles, features) in jobs {
        let more = with(quick(), json!({"input": {"derive": {"constant": "0"}}}));
        assert_eq!(doubts(&run(&lab, file, roles, features, more)), [""; 0], "{file}");
    }
}

#[test]
#[cfg_attr(not(test_data), ignore = "needs POLICYJOB_TEST_DATA")]
fn flawed_jobs_on_published_trials_get_their_true_finding() {
    let lab = Lab::new();
    let push = ["push_assigned", "0", "in_app_purchase"];
    let outcome = run(
        &lab,
        "trials/app_engagement_push.csv",
        push,
        &["push_delivered"],
        json!({}),
    );
    assert_eq!(doubts(&outcome), ["AfterTreatment"]);

    let schools = |more| {
        run(
            &lab,
            "trials/bruhn2016.csv",
            ["treatment", "0", "outcome.test.score"],
            &["is.female"],
            more,
        )
    };
    assert!(
        schools(json!({}))
            .finding("Clusters")
            .ends_with("Set train.id: \"school\".")
    );
    let clustered = schools(json!({"id": "school"}));
    assert_covers(&clustered.result()["effects"]["1"], 4.33, 2.5);
    assert_eq!(doubts(&clustered), [""; 0]);
}
