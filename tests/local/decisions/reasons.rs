//! `score.reasons`.

use serde_json::json;

use crate::support::programme::{self, worth_of, worths};
use crate::support::{Lab, with};

#[test]
fn for_every_learner_the_reasons_add_up_to_the_lead_and_name_what_was_planted() {
    let lab = Lab::new();
    let table = programme::table(4000);
    let positive = table
        .clone()
        .changed("y", |y| (y.parse::<f64>().unwrap() - 1.0).max(0.0).to_string());
    let binary = table
        .clone()
        .changed("y", |y| u8::from(y.parse::<f64>().unwrap() > 2.2).to_string());
    let cases = [
        ("Auto", &table),
        ("Auto", &positive),
        ("Auto", &binary),
        ("Boosted", &table),
        ("Forest", &table),
        ("Tree", &table),
        ("OptimalTree", &table),
    ];
    for (kind, table) in cases {
        let learner = json!({"kind": kind, "trees": null, "maxDepth": null});
        let job = with(
            programme::job(lab.write("data.csv", table.csv())),
            json!({"train": {"learner": learner}}),
        );
        let scores = lab.run(&with(job, json!({"score": {"reasons": 4}}))).scores();
        let actions = scores.column("action");
        let parts = [1, 2, 3, 4].map(|number| scores.numbers(&format!("reason_{number}_contribution")));
        let others = scores.numbers("other_contribution");

        // With every feature listed, the rest is the average row's lead, which follows from the terms and the two arms.
        let mut rest_by_terms = std::collections::BTreeMap::new();
        let baskets = scores.column("basket");
        let minutes = scores.column("minutes");
        for (row, open) in worths(&scores).iter().enumerate() {
            let rivals = open.iter().filter(|worth| worth.arm != actions[row]);
            let next_best = rivals.max_by(|a, b| a.net.total_cmp(&b.net)).unwrap();
            let lead = worth_of(open, actions[row]).net - next_best.net;
            let listed = parts.each_ref().map(|part| part[row]);
            assert!(
                (listed.iter().sum::<f64>() + others[row] - lead).abs() < 1e-4,
                "{kind}, row {row}"
            );
            assert!(listed.is_sorted_by(|a, b| a.abs() >= b.abs()), "{kind}, row {row}");

            // A score that is held to its range is no longer the model's sum.
            let is_inside = |arm: &str| {
                let score: f64 = scores.rows[row][scores.position(&format!("score_{arm}"))]
                    .parse()
                    .unwrap();
                score > 0.0 && score != 1.0
            };
            if is_inside(actions[row]) && is_inside(next_best.arm) {
                let terms = (baskets[row], minutes[row], actions[row], next_best.arm);
                let rest = *rest_by_terms.entry(terms).or_insert(others[row]);
                assert!((rest - others[row]).abs() < 1e-3, "{kind}, row {row}");
            }
        }

        let mailed = scores
            .column("reason_1")
            .into_iter()
            .zip(actions)
            .filter(|(_, arm)| *arm == "mail");
        let by_x0: Vec<bool> = mailed.map(|(feature, _)| feature == "x0").collect();
        assert!(by_x0.len() > 500, "{kind}");
        assert!(
            10 * by_x0.iter().filter(|&&first| first).count() > 7 * by_x0.len(),
            "{kind}"
        );
    }
}
