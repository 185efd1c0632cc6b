//! Formats that no reader takes, and the way to convert each.

use policyjob_learn::refuse;
use policyjob_protocol::failure::Result;

const SAS_MAGIC: [u8; 16] = [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xc2, 0xea, 0x81, 0x60];
/// R compresses its files, so their first bytes say little.
const R_EXTENSIONS: [&str; 3] = [".rds", ".rda", ".rdata"];

/// Refuses a file of a known format that cannot be read, by its first bytes.
pub(super) fn refuse_known(address: &str, magic: &[u8]) -> Result<()> {
    let with_pandas = |reader: &str| format!("convert it, as with pandas.{reader}(path).to_parquet(\"data.parquet\")");
    let lower_case = address.to_lowercase();
    let has_r_extension = R_EXTENSIONS.iter().any(|extension| lower_case.ends_with(extension));

    let (kind, way_out) = match magic {
        _ if magic.starts_with(b"<stata_dta>") => ("a Stata file", with_pandas("read_stata")),
        // The releases before 13 start with their number, the byte order and a 1.
        [102..=115, 1 | 2, 1, ..] => ("a Stata file", with_pandas("read_stata")),
        [b'$', b'F', b'L', b'2' | b'3', ..] => ("an SPSS file", with_pandas("read_spss")),
        _ if magic == SAS_MAGIC || magic.starts_with(b"HEADER RECORD***") => ("a SAS file", with_pandas("read_sas")),
        _ if has_r_extension
            || matches!(
                magic,
                [b'R', b'D', b'X', b'2' | b'3', b'\n', ..] | [b'X', b'\n', 0, 0, ..]
            ) =>
        {
            (
                "an R data file",
                "load it in R, and save the table with write.csv(table, \"data.csv\", row.names = FALSE)".into(),
            )
        }
        [b'B', b'Z', b'h', b'1'..=b'9', b'1', ..] | [0xfd, b'7', b'z', ..] => (
            "compressed with bzip2 or xz",
            "unpack it, or compress it with gzip or zstd".into(),
        ),
        [b'O', b'b', b'j', 1, ..] | [b'O', b'R', b'C', 0..=31, ..] => ("Avro or ORC", "save it as Parquet".into()),
        _ => return Ok(()),
    };
    refuse!("{address} is {kind}, which cannot be read; {way_out}")
}
