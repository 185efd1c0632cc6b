//! `input.join`: which rows meet, what they bring, and what is refused.

use arrow_schema::DataType;
use serde_json::{Value, json};

use crate::support::table::Table;
use crate::support::{Lab, Outcome, spec, with};

/// Every table is one input split, and is broadcast; or has many, and is shuffled.
const EXCHANGES: [&str; 2] = ["--split-bytes=10000000", "--split-bytes=4096"];

/// Scores inputs whose rows have an `id`, with a policy that reads a column which is derived.
struct JoinLab(Lab);

impl JoinLab {
    fn new() -> Self {
        let lab = Lab::new();
        lab.write("data.csv", Table::experiment(600, 1).csv());
        let training =
            json!({"train": {"features": ["x0"], "learner": {"trees": 1}}, "score": null, "output": {"path": "out"}});
        lab.run(&with(spec("data.csv"), training)).result();
        Self(lab)
    }

    fn job(input: Value, keep: &str) -> Value {
        let input = with(json!({"paths": ["left"], "derive": {"x0": "1"}}), input);
        json!({"score": {"input": input, "policy": "out", "keep": keep.split(',').collect::<Vec<_>>()}})
    }

    fn run(&self, input: Value, keep: &str, exchange: &str) -> Outcome {
        self.0.run_with(&Self::job(input, keep), &[exchange])
    }

    /// The kept columns of each row, which must be the same under either exchange.
    #[track_caller]
    fn rows(&self, input: Value, keep: &str) -> Vec<String> {
        let [broadcast, shuffled] = EXCHANGES.map(|exchange| self.run(input.clone(), keep, exchange).scores());
        assert_eq!(broadcast, shuffled);
        let kept = keep.split(',').count();
        broadcast.rows.iter().map(|row| row[..kept].join(",")).collect()
    }

    /// Writes a table, followed by enough rows of other keys to fill several small input splits.
    fn write_padded(&self, name: &str, text: &str) {
        let separators = text.lines().next().unwrap().matches(',').count();
        let padding: String = (0..2000)
            .map(|row| format!("padding-{row}{}\n", ",".repeat(separators)))
            .collect();
        self.0.write(name, format!("{text}\n{padding}"));
    }
}

#[test]
fn keys_meet_by_value_and_a_row_with_no_match_gets_nothing() {
    let lab = JoinLab::new();
    lab.0.write("left/a.csv", "id,n\n17,a\n007,b\n,c\n 8 ,d\n");
    lab.0.write(
        "left/b.parquet",
        Table::of("id,n", ["7,e", "17,f"]).parquet(DataType::Float64, 10),
    );
    lab.write_padded(
        "right.csv",
        "key,city,zone\n17.0,Oslo,1\n7,Rome,2\n8,NA,\n,Nowhere,1\n,Nowhere,1",
    );
    lab.write_padded("zones.csv", "zone,name\n1,north");
    let join = json!([{"paths": ["right.csv"], "keys": ["id = key"]}, {"paths": ["zones.csv"], "keys": ["ZONE"]}]);
    assert_eq!(
        lab.rows(json!({"join": join}), "n,city,name"),
        ["a,Oslo,north", "b,,", "c,,", "d,NA,", "e,Rome,", "f,Oslo,north"]
    );

    let outcome = lab.run(
        json!({"join": join, "where": "n != 'b' AND city IS NOT NULL"}),
        "n",
        EXCHANGES[1],
    );
    assert_eq!(outcome.scores().column("n"), ["a", "e", "f"]);
    assert_eq!(
        outcome.result()["joins"][0],
        json!({"join": "score.input.join[0]", "rows": 5, "unmatched": 1})
    );
}

#[test]
fn aggregates_are_exact_and_have_their_values_for_no_rows() {
    let lab = JoinLab::new();
    lab.0.write(
        "left/a.csv",
        "id,shop,since\n1,a,2024-01-02\n1,b,2024-01-02\n2,a,2024-01-02\n1,a,2024-01-04\n",
    );
    let orders =
        "id,shop,amount,day\n1,a,1e17,2024-01-01\n1,a,1,2024-01-03\n1,a,-1e17,2024-01-01\n1,a,,2024-01-05\n1,b,NA,";
    lab.write_padded("orders.csv", orders);
    let input =
        |aggregate: Value| json!({"join": [{"paths": ["orders.csv"], "keys": ["id", "shop"], "aggregate": aggregate}]});

    let own =
        json!({"s": "SUM(amount)", "n": "count(*)", "c": "count(amount)", "m": "avg(amount * 3)", "lo": "min(day)"});
    assert_eq!(
        lab.rows(input(own), "s,n,c,m,lo")[..3],
        ["1.0,4,3,1.0,2024-01-01T00:00:00", "0.0,1,0,,", "0.0,0,0,,"]
    );
    let both =
        json!({"n": "count(*) FILTER (WHERE day > since)", "wait": "min(day - since) FILTER (WHERE day > since)"});
    assert_eq!(lab.rows(input(both), "n,wait"), ["2,1.0", "0,", "0,", "1,1.0"]);

    let mut nothing = input(json!({"n": "count(*)"}));
    nothing["join"][0]["where"] = json!("shop = 'none'");
    assert!(
        lab.run(nothing, "n", EXCHANGES[0])
            .warnings()
            .contains("No row found a match")
    );
}

#[test]
fn a_limit_takes_the_first_rows_that_meet_a_condition_on_either_side() {
    let lab = JoinLab::new();
    lab.0
        .write("left/a.csv", Table::of("id", (0..5000).map(|id| id.to_string())).csv());
    let right = Table::of("id,third", (0..5000).map(|id| format!("{id},{}", id % 3)));
    lab.0.write("right.csv", right.shuffled().csv());
    let join = json!([{"paths": ["right.csv"], "keys": ["id"]}]);
    for condition in ["third = 0 AND id >= 30", "id % 3 = 0 AND id >= 30"] {
        let rows = lab.rows(json!({"join": join, "where": condition, "limit": 1000}), "id,third");
        assert_eq!(rows, (10..1010).map(|id| format!("{},0", 3 * id)).collect::<Vec<_>>());
    }

    let job = JoinLab::job(json!({"join": join, "where": "third = 0 AND id >= 30"}), "id");
    let explained = lab.0.call(&["explain", "--analyze", EXCHANGES[1]], &job).text;
    for part in [
        "[all-to-all, by key]",
        "9,970 rows",
        "skew 1.",
        "-> Filter \"id\" >= 30\n  -> Left join",
    ] {
        assert!(explained.contains(part), "{part}: {explained}");
    }
}

#[test]
fn a_joined_column_keeps_its_own_spelling_and_missing_values() {
    let lab = JoinLab::new();
    lab.0.write("left/a.csv", "id,own\n1,1.250\n2,-9\n");
    lab.0.write("right.csv", "id;other\n1;1.250\n2;-9\n3;0,5\n");
    let join = json!([{"paths": ["right.csv"], "keys": ["id"], "csv": {"nullValues": ["-9"]}}]);
    let input = json!({"join": join, "derive": {"a": "own + 0", "b": "other + 0"}});
    assert_eq!(lab.rows(input, "a,b"), ["1.25,1250.0", "-9.0,"]);
}

#[test]
fn a_join_that_could_mislead_is_refused_with_its_cause() {
    let lab = JoinLab::new();
    lab.0.write("left/a.csv", "id,day\n1,2024-01-01\n");
    lab.write_padded("twice.csv", "id,a\n5,x\n1,y\n5.0,z");
    lab.write_padded("clash.csv", "id,Day,a\n1,2024-01-01,1");
    lab.write_padded("fraction.csv", "id,a\n1.5,x");
    let aggregate = |sql: &str| json!({"aggregate": {"n": sql}});
    let cases = [
        ("twice.csv", json!({}), "occurs twice: in"),
        (
            "fraction.csv",
            json!({}),
            "line 2, column \"id\": the key \"1.5\" is a fraction",
        ),
        ("clash.csv", json!({}), "both sides have columns named \"Day\""),
        (
            "clash.csv",
            json!({"keys": ["id = di"]}),
            "join[0].keys: there is no column \"di\"",
        ),
        (
            "clash.csv",
            json!({"aggregate": {"day": "count(*)"}}),
            "give the aggregates other names",
        ),
        ("clash.csv", aggregate("max(day)"), "both sides have a column \"day\""),
        ("clash.csv", aggregate("sum(a) / 2"), "write one of sum, count"),
        ("clash.csv", aggregate("count(DISTINCT a)"), "DISTINCT cannot be used"),
        ("clash.csv", aggregate("sum(b)"), "there is no column \"b\""),
    ];
    for (path, more, cause) in cases {
        for exchange in EXCHANGES {
            let join = with(json!({"paths": [path], "keys": ["id"]}), more.clone());
            let outcome = lab.run(json!({"join": [join]}), "id", exchange);
            assert!(outcome.failure().contains(cause), "{}", outcome.failure());
        }
    }
    let chosen = json!({"join": [{"paths": ["clash.csv"], "keys": ["id"], "columns": ["a"]}]});
    assert_eq!(lab.rows(chosen, "id,a"), ["1,1"]);
}

#[test]
fn an_output_folder_stands_for_its_latest_scores() {
    let lab = JoinLab::new();
    let earlier = |condition: &str| {
        let job = JoinLab::job(json!({"paths": ["data.csv"], "where": condition}), "id");
        lab.0.run(&with(job, json!({"output": {"path": "earlier"}}))).scores()
    };
    earlier("true");
    let latest = earlier("id = 'c2'");
    lab.0.write("left/a.csv", "id\nc1\nc2\n");
    let join =
        json!([{"paths": ["earlier"], "keys": ["id"], "aggregate": {"last_gain": "max(gain)", "n": "count(*)"}}]);
    assert_eq!(latest.rows.len(), 1);
    assert_eq!(lab.rows(json!({"join": join}), "id,n"), ["c1,0", "c2,1"]);
}
