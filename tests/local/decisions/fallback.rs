//! `fallback: BestArm`.

use rand::Rng;
use serde_json::json;

use crate::support::table::Table;
use crate::support::{Lab, programme, spec, with};

#[test]
fn with_nothing_to_personalise_the_saved_policy_gives_the_best_arm_to_all_who_may_have_it() {
    let table = Table::drawn("x0,region,phone,arm,y", 6000, |rng| {
        let (arm, effect) = [("none", 0.0), ("mail", 0.2), ("call", 0.25)][rng.random_range(0..3)];
        let phone = u8::from(rng.random_bool(0.99));
        let outcome = effect + 2.0 * rng.random::<f64>();
        format!("{:.3},r,{phone},{arm},{outcome:.3}", rng.random::<f64>())
    });
    let lab = Lab::new();
    let data = lab.write("data.csv", table.csv());
    let changes = json!({
        "train": {"learner": {"trees": 2, "minLeafRows": 40}},
        "decision": {"eligible": {"call": "phone = 1"}, "fallback": "BestArm"},
    });
    let job = with(spec(&data), changes);
    let trained = lab.run(&job);
    assert_ne!(trained.result()["evaluation"]["verdict"], "Personalize");
    assert!(
        trained
            .warnings()
            .contains("the saved policy gives \"call\" to every eligible row")
    );

    let later = json!({"score": {"input": {"paths": [data]}, "policy": trained.folder()}});
    let phones = table.column("phone").into_iter();
    let expected: Vec<&str> = phones.map(|phone| if phone == "1" { "call" } else { "none" }).collect();
    assert!(trained.scores().column("action") == expected);
    assert_eq!(trained.record()["outline"]["rules"][0]["condition"], "everyone");
    let scored = lab.run(&later);
    assert!(scored.scores().column("action") == expected);
    assert!(scored.warnings().contains("Fallback"));

    let limited = lab.run(&with(later.clone(), json!({"decision": {"capacity": {"call": 10}}})));
    assert!(limited.failure().contains("fallback"), "{}", limited.failure());
    let undone = lab.run(&with(later, json!({"decision": {"fallback": "Never"}})));
    let personalised = lab.run(&with(job, json!({"decision": {"fallback": null}}))).scores();
    assert!(undone.scores().column("action") == personalised.column("action"));
    assert!(personalised.column("action") != expected);
}

#[test]
fn a_policy_that_is_shown_to_pay_stays_as_it_is() {
    let lab = Lab::new();
    let job = programme::job(lab.write("data.csv", programme::table(4000).csv()));
    let guarded = lab.run(&with(job.clone(), json!({"decision": {"fallback": "BestArm"}})));
    assert_eq!(guarded.result()["evaluation"]["verdict"], "Personalize");
    assert_eq!(guarded.bits(), lab.run(&job).bits());
}
