//! Files as people save them give the clean file's bits, or a message that names the cause.

use rand::Rng;
use serde_json::{Value, json};

use crate::support::table::Table;
use crate::support::{Lab, Outcome, read_json, spec, with};

const MONTHS: [&str; 12] = [
    "Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec",
];

/// An experiment with a column of each kind. The mail works for those who joined from June on.
fn clean() -> Table {
    Table::drawn("id,xSpend,xJoined,xMember,region,arm,y", 900, |rng| {
        let spend = if rng.random_bool(0.1) {
            String::new()
        } else {
            (f64::from(rng.random_range(0..400_000)) / 100.0).to_string()
        };
        let joined = format!("2024-{:02}-{:02}", rng.random_range(1..=12), rng.random_range(1..=28));
        let region = ["côte sud", "north", "west"][rng.random_range(0..3)];
        let arm = ["none", "mail"][rng.random_range(0..2)];
        let outcome =
            f64::from(arm == "mail" && joined.as_str() > "2024-06") * 2.0 + f64::from(rng.random_range(0..8)) / 4.0;
        format!(
            "{:07},{spend},{joined},{},{region},{arm},{outcome}",
            rng.random_range(0..900_000),
            rng.random_bool(0.5)
        )
    })
}

fn run(lab: &Lab, content: impl AsRef<[u8]>, csv: Value) -> Outcome {
    let job = spec(lab.write("data.csv", content));
    let input = json!({"csv": csv});
    let train =
        json!({"id": "id", "input": input, "learner": {"kind": "Tree", "criterion": "Euclidean", "minLeafRows": 20}});
    lab.run_with(
        &with(job, json!({"train": train, "score": {"input": input}})),
        &["--split-bytes=20000"],
    )
}

/// A number with `mark` before its decimals and `separator` between its thousands.
fn spell(number: &str, mark: &str, separator: &str) -> String {
    let (whole, fraction) = match number.split_once('.') {
        Some((whole, decimals)) => (whole, format!("{mark}{decimals}")),
        None => (number, String::new()),
    };
    let (thousands, units) = whole.split_at(whole.len().saturating_sub(3));
    format!(
        "{thousands}{}{units}{fraction}",
        if thousands.is_empty() { "" } else { separator }
    )
}

fn numbers(mark: &'static str, separator: &'static str) -> Table {
    let respell = |cell: &str| spell(cell, mark, separator);
    clean().changed("xSpend", respell).changed("y", respell)
}

/// The clean file with its dates spelt anew from their year, month and day.
fn dates(spell: impl Fn(&str, &str, &str) -> String) -> String {
    clean()
        .changed("xJoined", |cell| spell(&cell[..4], &cell[5..7], &cell[8..]))
        .csv()
}

/// The name and the bytes of each way to save the clean table.
fn ways_of_saving() -> Vec<(&'static str, Vec<u8>)> {
    let csv = clean().csv();
    let (header, rows) = csv.split_once('\n').unwrap();
    let utf16 = |text: &str, unit: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(unit).collect::<Vec<u8>>();
    let month = |number: &str| MONTHS[number.parse::<usize>().unwrap() - 1];
    let texts = [
        ("a byte order mark", format!("\u{feff}{csv}")),
        ("Windows line ends", csv.replace('\n', "\r\n")),
        ("old Mac line ends", csv.replace('\n', "\r")),
        ("no last line end", csv.trim_end().into()),
        ("semicolons", clean().separated(b';')),
        ("tabs", clean().separated(b'\t')),
        (
            "a line that names the separator",
            format!("sep=;\n{}", clean().separated(b';')),
        ),
        ("decimal commas", numbers(",", "").separated(b';')),
        ("decimal commas in quotes", numbers(",", ".").csv()),
        ("thousands commas", numbers(".", ",").csv()),
        ("thousands points", numbers(",", ".").separated(b';')),
        ("thousands spaces", numbers(",", "\u{a0}").separated(b'\t')),
        (
            "a title",
            format!("Spring test, by region\n\nExported by,Finance,,,,,\n{csv}"),
        ),
        (
            "a row of group names",
            format!("Who,Before,Before,Before,Before,Test,Test\n{csv}"),
        ),
        ("blank rows", format!("{header}\n\n   \n{rows},,,,,,\n,,,,,,\n")),
        (
            "a separator at each row's end",
            format!("{header}\n{}", rows.replace('\n', ",\n")),
        ),
        ("a separator at each line's end", csv.replace('\n', ",\n")),
        ("padded cells", csv.replace(',', " , ").replace('\n', "\n ")),
        ("a space before quotes", csv.replace(",north,", ", \"north\",")),
        (
            "NA and NULL",
            csv.replacen(",,", ",NA,", 30)
                .replacen(",,", ",n/a,", 30)
                .replace(",,", ",NULL,"),
        ),
        (
            "TRUE and Yes",
            csv.replacen("true", "TRUE", 200)
                .replace("true", "Yes")
                .replace("false", "No"),
        ),
        ("capitals in the header", format!("{}\n{rows}", header.to_uppercase())),
        (
            "accents apart, and no-break spaces",
            csv.replacen('ô', "o\u{302}", 50).replacen("te sud", "te\u{a0}sud", 9),
        ),
        ("day first", dates(|year, month, day| format!("{day}/{month}/{year}"))),
        (
            "month first",
            dates(|year, month, day| {
                format!(
                    "{}/{}/{}",
                    month.trim_start_matches('0'),
                    day.trim_start_matches('0'),
                    &year[2..]
                )
            }),
        ),
        (
            "dates with points",
            dates(|year, month, day| format!("{day}.{month}.{year}")),
        ),
        (
            "named months",
            dates(|year, number, day| format!("{day} {} {year}", month(number))),
        ),
    ];
    let encoded = [
        ("UTF-16", utf16(&format!("\u{feff}{csv}"), u16::to_le_bytes)),
        ("UTF-16, big end first, with no mark", utf16(&csv, u16::to_be_bytes)),
        ("Windows-1252", csv.chars().map(|letter| letter as u8).collect()),
    ];
    let texts = texts.map(|(way, text)| (way, text.into_bytes()));
    texts.into_iter().chain(encoded).collect()
}

#[test]
fn each_way_of_saving_gives_the_clean_files_bits() {
    let lab = Lab::new();
    let csv = clean().csv();

    let bits = |outcome: Outcome| with(outcome.bits(), json!({"rootSplit": {"feature": null}}));
    let expected = bits(run(&lab, &csv, json!({})));
    assert!(
        (19_860.0..19_890.0).contains(&expected["rootSplit"]["threshold"].as_f64().unwrap()),
        "about 1 June 2024"
    );
    for (way, content) in ways_of_saving() {
        let outcome = run(&lab, content, json!({}));
        assert_eq!(outcome.code, Some(0), "{way}: {}", outcome.errors);
        assert_eq!(
            outcome.warnings().is_empty(),
            (way != "Windows-1252"),
            "{way}: {}",
            outcome.errors
        );
        assert_eq!(bits(outcome), expected, "{way}");
    }
}

#[test]
fn what_is_unclear_is_refused_with_the_setting_that_decides_it() {
    let lab = Lab::new();
    let early = |cell: &str| format!("{}/{}/2024", &cell[5..7], cell[8..].parse::<u8>().unwrap() % 12 + 1);
    let whole = clean()
        .changed("xSpend", |cell| format!("1,{:0>3.3}", cell.replace('.', "")))
        .changed("y", |cell| cell[..1].into());
    let points = clean()
        .changed("xSpend", |cell| spell(cell.split('.').next().unwrap(), ",", "."))
        .changed("y", |cell| cell[..1].into());
    let cases = [
        (
            clean().changed("xJoined", early).csv(),
            "column \"xJoined\": \"",
            "dateOrder",
            json!("MonthFirst"),
        ),
        (points.separated(b'\t'), "column \"xSpend\": \"", "decimal", json!(",")),
        (whole.separated(b';'), "column \"xSpend\": \"1,", "decimal", json!(",")),
    ];
    for (csv, place, setting, value) in cases {
        let refused = run(&lab, &csv, json!({}));
        for part in [place, "could be", &format!("csv.{setting}")] {
            assert!(refused.failure().contains(part), "{}", refused.errors);
        }
        run(&lab, &csv, json!({setting: value})).result();
    }
}

#[test]
fn what_is_not_a_number_is_never_made_a_category_in_silence() {
    let lab = Lab::new();
    let mostly_unknown = clean()
        .changed("xSpend", |cell| {
            if cell.ends_with(['1', '2']) {
                cell.into()
            } else {
                "?".into()
            }
        })
        .csv();
    let cases = [
        (
            clean().changed("xSpend", |cell| format!("${cell}")).csv(),
            "column \"xSpend\": \"$",
        ),
        (mostly_unknown.clone(), "column \"xSpend\": \"?\" is not a number"),
        (
            clean().csv().replacen("2024-03-0", "soon ", 1),
            "column \"xJoined\": \"soon ",
        ),
        (
            clean().csv().replacen('\n', "\n,(euros),(date),,,,(count)\n", 1),
            "line 2, column \"y\": the outcome \"(count)\"",
        ),
    ];
    for (csv, message) in cases {
        let refused = run(&lab, csv, json!({}));
        assert!(refused.failure().contains(message), "{message}: {}", refused.errors);
    }
    run(&lab, mostly_unknown, json!({"nullValues": ["?"]})).result();
    let unread = run(
        &lab,
        dates(|year, month, day| format!("{day}.{month}.{}", &year[2..])),
        json!({}),
    )
    .warnings();
    assert!(
        unread.starts_with("Column \"xJoined\" was taken as categories, though"),
        "{unread}"
    );
    let warnings = run(&lab, clean().csv().replacen("north", "North.", 1), json!({})).warnings();
    assert_eq!(
        warnings,
        "Column \"region\" has both \"North.\" and \"north\", which were taken as different values.\n"
    );
}

#[test]
fn a_first_decimal_on_row_100_000_counts_and_ids_keep_their_zeros() {
    let lab = Lab::new();
    let csv = |last: &str| {
        let rows = (0..100_000).map(|row| {
            format!(
                "{row:07};{};{};1\n",
                if row == 99_999 { last } else { "1" },
                ["none", "mail"][row % 2]
            )
        });
        format!("id;x;arm;y\n{}", rows.collect::<String>())
    };
    let job = json!({"train": {"id": "id", "features": ["x"], "learner": {"kind": "Tree", "criterion": "Euclidean"}}});
    let outcome = lab.run(&with(spec(lab.write("data.csv", csv("0,5"))), job));
    let contract = read_json(outcome.folder().join("contract.json"));
    assert_eq!(contract["features"][0]["binning"]["number"]["boundaries"], json!([0.5]));
    assert_eq!(outcome.scores().column("id")[..2], ["0000000", "0000001"]);
}

#[test]
fn a_category_that_is_spelt_like_a_null_stays_one_in_scoring() {
    let lab = Lab::new();
    let trained = run(&lab, clean().csv().replace("north", "NA"), json!({"nullValues": []}));
    let scored = lab.run(&json!({"score": {"input": {"paths": ["data.csv"]}, "policy": trained.folder()}}));
    assert_eq!(scored.result()["scoresSignature"], trained.result()["scoresSignature"]);
}

#[test]
fn another_encoding_can_be_named() {
    let lab = Lab::new();
    let csv = clean().csv().replace('ô', "ж");
    let bytes: Vec<u8> = csv
        .chars()
        .map(|letter| if letter == 'ж' { 0xe6 } else { letter as u8 })
        .collect();
    assert_eq!(
        run(&lab, bytes, json!({"encoding": "windows-1251"})).bits(),
        run(&lab, csv, json!({})).bits()
    );
}
