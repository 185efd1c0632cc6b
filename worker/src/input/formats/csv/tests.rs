//! Files in each documented encoding, read as a job reads them.

use std::collections::BTreeMap;
use std::io::Write;

use encoding_rs::{WINDOWS_1251, WINDOWS_1252};
use flate2::write::GzEncoder;
use policyjob_protocol::failure::Result;
use policyjob_protocol::input::Input;

use crate::input::plan::Plan;
use crate::input::{Source, find};
use crate::storage::Storage;

const SPLIT_BYTES: u64 = 2_000;

#[derive(Debug, Default)]
struct Contents {
    names: Vec<String>,
    amounts: Vec<f64>,
    is_guessed: bool,
    splits: u32,
    /// By all the splits together.
    bytes_read: u64,
}

/// Reads a file with the columns `name` and `amount`.
fn read(bytes: &[u8], encoding: Option<&str>) -> Result<Contents> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("data.csv");
    std::fs::write(&path, bytes).unwrap();
    let mut input = Input {
        paths: vec![path.to_str().unwrap().into()],
        ..Input::default()
    };
    input.csv.encoding = encoding.map(String::from);

    let storage = Storage::default();
    let files = find(&storage, "input", &input, "")?;
    let plan = Plan::logical("input", &input, &BTreeMap::new())?;
    let (source, _) = Source::open(&storage, &files, &input, plan, &[], SPLIT_BYTES)?;

    let mut contents = Contents {
        is_guessed: source.guessed_encoding().is_some(),
        splits: source.splits(),
        ..Contents::default()
    };
    for split in 0..source.splits() {
        let usage = source.read(&storage, split, |batch| {
            contents
                .names
                .extend(batch.text("name")?.iter().flatten().map(String::from));
            contents.amounts.extend(batch.numbers("amount", "value", false)?);
            Ok(())
        })?;
        contents.bytes_read += usage[0].bytes;
    }
    Ok(contents)
}

fn windows_1252(text: &str) -> Vec<u8> {
    WINDOWS_1252.encode(text).0.into()
}

#[test]
fn a_western_file_with_one_accent_is_read_as_windows_1252() {
    for name in ["naïve", "Crème", "£5", "São Paulo", "Ærø", "è", "½", "€"] {
        let contents = read(&windows_1252(&format!("name,amount\n{name},1\n")), None).unwrap();
        assert_eq!(contents.names, [name]);
        assert!(contents.is_guessed);
    }
}

#[test]
fn an_accent_on_the_last_line_counts_and_pieces_are_still_fetched_by_range() {
    let text = format!("name,amount\n{}Crème,2", "plain,1\n".repeat(50_000));
    for (bytes, is_guessed) in [(windows_1252(&text), true), (text.into_bytes(), false)] {
        let contents = read(&bytes, None).unwrap();
        assert_eq!(contents.names.len(), 50_001);
        assert_eq!(contents.names[50_000], "Crème");
        assert_eq!(contents.is_guessed, is_guessed);
        assert!(contents.splits > 64);
        assert!(contents.bytes_read < 2 * bytes.len() as u64);
    }
}

#[test]
fn every_documented_encoding_gives_the_same_cells() {
    // Only the cell with the no-break space tells what the comma of the other means.
    let text = "name;amount;année\r\ncôte;1,234;x\r\n\"l’été\";1\u{a0}234,5;x\r\n";
    let marked = format!("\u{feff}{text}");
    let utf16 = |text: &str, bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect::<Vec<u8>>();
    let files = [
        text.into(),
        marked.clone().into_bytes(),
        utf16(&marked, u16::to_le_bytes),
        utf16(&marked, u16::to_be_bytes),
        utf16(text, u16::to_le_bytes),
        utf16(text, u16::to_be_bytes),
        windows_1252(text),
        windows_1252(&format!("Résumé\r\n\r\n{text}")),
        ["\u{feff}".as_bytes(), &windows_1252(text)].concat(),
    ];
    for plain in files {
        let mut gzip = GzEncoder::new(Vec::new(), flate2::Compression::fast());
        gzip.write_all(&plain).unwrap();
        for bytes in [plain, gzip.finish().unwrap()] {
            let contents = read(&bytes, None).unwrap();
            assert_eq!(contents.names, ["côte", "l’été"]);
            assert_eq!(contents.amounts, [1.234, 1234.5]);
        }
    }
}

#[test]
fn a_named_encoding_is_used_unless_a_mark_says_otherwise() {
    let text = "name,amount\nжук,1\n";
    for bytes in [
        WINDOWS_1251.encode(text).0.into(),
        format!("\u{feff}{text}").into_bytes(),
    ] {
        let contents = read(&bytes, Some("windows-1251")).unwrap();
        assert_eq!(contents.names, ["жук"]);
        assert!(!contents.is_guessed);
    }
}

#[test]
fn what_cannot_be_decoded_is_refused() {
    let refusal = |bytes: &[u8], encoding| read(bytes, encoding).unwrap_err().to_string();
    let western = windows_1252("name,amount\ncôte,1\n");
    let mixed = [&western, "côte,2\n".as_bytes()].concat();

    assert!(refusal(&mixed, None).contains("line 2, column \"name\": the text is not UTF-8"));
    assert!(refusal(&western, Some("utf-8")).contains("the text is not UTF-8"));
    assert!(refusal(&western, Some("klingon")).contains("\"klingon\" is not known"));
    assert!(refusal(b"\xff\xfe\0\0a\0\0\0", None).contains("is UTF-32"));
}
