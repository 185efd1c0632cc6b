//! Mistakes that must be caught alike on this machine and on a cluster.

use std::path::Path;

use serde_json::{Value, json};

use super::specs::{spec, with};
use super::table::Table;

/// Specs that are refused before anything runs, each with a word that both refusals have in them.
pub fn bad_specs() -> Vec<(Value, &'static str)> {
    let learner = |learner: Value| json!({"train": {"learner": learner}});
    let worker = |container: Value| json!({"workers": {"template": {"spec": {"containers": [container]}}}});
    let changes = [
        (json!({"outptu": {}}), "outptu"),
        (learner(json!({"maxDepht": 3})), "maxDepht"),
        (learner(json!({"maxDepth": 17})), "maxDepth"),
        (learner(json!({"maxBins": 256})), "maxBins"),
        (learner(json!({"trees": 0})), "trees"),
        (learner(json!({"trees": 2.5})), "trees"),
        (learner(json!({"criterion": "Gini"})), "Gini"),
        (
            learner(json!({"kind": "Tree", "trees": 5})),
            "a single tree would ignore trees",
        ),
        (
            learner(json!({"kind": null, "criterion": "KL"})),
            "only a Tree or a Forest takes criterion",
        ),
        (
            learner(json!({"kind": "OptimalTree", "maxDepth": 3})),
            "maxDepth of 1 or 2",
        ),
        (
            learner(json!({"kind": "Boosted", "maxDepth": 9})),
            "maxDepth of at most 8",
        ),
        (json!({"score": null, "decision": {"budget": 5}}), "add score"),
        (
            json!({"train": {"treatment": {"assignment": "Observational", "probabilityColumn": "p"}}}),
            "need no estimate",
        ),
        (json!({"train": {"holdout": 1}}), "holdout"),
        (json!({"train": {"folds": 1}}), "folds"),
        (json!({"train": {"folds": 5, "holdout": 0.3}}), "keep one of"),
        (
            json!({"train": {"treatment": {"strata": ["region"], "probabilityColumn": "p"}}}),
            "strata give each row its chances",
        ),
        (json!({"failOn": ["Drfit"]}), "Drfit"),
        (json!({"train": {"features": []}}), "features"),
        (json!({"train": {"treatment": {"control": null}}}), "control"),
        (json!({"train": {"outcome": {"column": true}}}), "outcome.column"),
        (json!({"train": null}), "set train, or score with score.policy"),
        (
            json!({"score": {"policy": "/data/saved"}}),
            "remove score.policy or train",
        ),
        (json!({"decision": {"outcomeValue": 0}}), "decision.outcomeValue"),
        (
            json!({"decision": {"costsPerOutcome": {"mail": -1}}}),
            "costsPerOutcome.mail",
        ),
        (json!({"decision": {"eligible": {"mail": false}}}), "eligible.mail"),
        (json!({"decision": {"capacity": {"mail": 2.5}}}), "capacity.mail"),
        (json!({"decision": {"capacity": {"mail": -1}}}), "capacity.mail"),
        (
            json!({"score": null, "decision": {"capacity": {"mail": 5}}}),
            "add score",
        ),
        (
            json!({"score": null, "decision": {"explore": {"control": 0.1}}}),
            "add score",
        ),
        (
            json!({"decision": {"explore": {"control": 0.5, "uniform": 1}}}),
            "add up to at most 1",
        ),
        (
            json!({"decision": {"fallback": "BestArm", "budget": 5}}),
            "remove one of them",
        ),
        (
            json!({"train": {"holdout": 0}, "decision": {"fallback": "BestArm"}}),
            "needs an evaluation",
        ),
        (json!({"score": {"reasons": 101}}), "reasons"),
        (json!({"decision": {"costs": {"mail": -1}}}), "mail"),
        (json!({"output": {"path": "ftp://host/out"}}), "must be a local path"),
        (json!({"output": {"path": "s3://key:secret@bucket/out"}}), "no password"),
        (json!({"output": {"path": "https://host/out"}}), "read only"),
        (json!({"workers": {"min": 3, "max": 2}}), "min cannot be above max"),
        (json!({"workers": {"initial": 3, "max": 2}}), "initial must lie between"),
        (json!({"workers": {"idleTimeout": "soon"}}), "must be a length of time"),
        (
            json!({"workers": {"resources": {"limits": {"memory": "1GB"}}}}),
            "memory",
        ),
        (json!({"workers": {"resources": {"requests": {"cpu": -0.5}}}}), "cpu"),
        (worker(json!({"name": "worker", "image": "mine"})), "cannot be set here"),
    ];
    let good = with(spec("/data/in.csv"), json!({"output": {"path": "/data/out"}}));
    changes
        .into_iter()
        .map(|(change, word)| (with(good.clone(), change), word))
        .collect()
}

/// Jobs whose data is wrong, with their files written to `folder`, and what each one's message says.
pub fn bad_inputs(folder: &Path) -> Vec<(Value, &'static str)> {
    let table = Table::experiment(300, 2);
    let file = |name: &str, content: String| {
        std::fs::write(folder.join(name), content).unwrap();
        spec(folder.join(name))
    };
    let good = file("good.csv", table.csv());
    vec![
        (
            with(good.clone(), json!({"train": {"outcome": {"column": "spend"}}})),
            "train.outcome.column: there is no column \"spend\" in ",
        ),
        (
            with(good, json!({"train": {"treatment": {"control": "None"}}})),
            "no row of column \"arm\" is \"None\"",
        ),
        (
            file(
                "one-arm.csv",
                table.csv().replace("mail", "none").replace("call", "none"),
            ),
            "has only one arm, \"none\" (300 rows)",
        ),
        (file("empty.csv", String::new()), "empty.csv is empty"),
        (spec(folder.join("absent.csv")), "absent.csv does not exist"),
    ]
}
