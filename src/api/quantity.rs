//! Kubernetes quantities as whole thousandths, the finest unit that quotas count in.

pub type Millis = i128;

/// What [`parse`] reads, for a schema.
pub const PATTERN: &str = "^([0-9]+([.][0-9]*)?|[.][0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$";

/// Sums of any number of pods stay far inside the type.
const LARGEST: Millis = 1 << 90;

/// A quantity that is not negative, rounded up to thousandths.
pub fn parse(text: &str) -> Option<Millis> {
    let (number, suffix) = text.split_at(
        text.find(|c: char| !c.is_ascii_digit() && c != '.')
            .unwrap_or(text.len()),
    );
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits: Millis = format!("{whole}{fraction}").parse().ok()?;
    let rank = |letters: &str| letters.find(suffix.chars().next()?).map(|rank| rank as i32);
    let (binary, decimal) = match suffix.as_bytes() {
        [] => (0, 0),
        [_] => (0, 3 * (rank("num kMGTPE").filter(|&rank| rank != 3)? - 3)),
        [_, b'i'] => (rank("KMGTPE")? + 1, 0),
        [b'e' | b'E', ..] => (0, suffix[1..].parse::<i8>().ok()?.into()),
        _ => return None,
    };
    let (value, power) = (
        digits.saturating_mul(1 << (10 * binary)),
        decimal + 3 - fraction.len() as i32,
    );
    let ten = Millis::saturating_pow(10, power.unsigned_abs());
    Some(
        if power >= 0 {
            value.saturating_mul(ten)
        } else {
            value / ten + Millis::from(value % ten != 0)
        }
        .min(LARGEST),
    )
}

/// A quantity as Kubernetes would print it.
pub fn show(millis: Millis) -> String {
    let binary = [(4, "Ti"), (3, "Gi"), (2, "Mi")].map(|(rank, suffix)| (1000 << (10 * rank), suffix));
    let unit = binary
        .into_iter()
        .chain([(1000, ""), (1, "m")])
        .find(|&(unit, suffix)| millis % unit == 0 && (millis != 0 || suffix.is_empty()));
    unit.map_or_else(String::new, |(unit, suffix)| format!("{}{suffix}", millis / unit))
}

/// A quantity such as `10Gi`, in bytes.
pub fn bytes(text: &str) -> Result<u64, String> {
    let bytes = parse(text).ok_or("write a size such as 512Mi or 10Gi")? / 1000;
    Ok(bytes.min(1 << 62) as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_notation_is_read() {
        let read = ["2", "0.5", "100m", "1k", "1.5Gi", "1e3", "1n", "1E", "1e99"].map(|text| parse(text).unwrap());
        assert_eq!(
            read,
            [
                2000,
                500,
                100,
                1_000_000,
                1500 << 30,
                1_000_000,
                1,
                10i128.pow(21),
                LARGEST
            ]
        );
        assert_eq!(["", "lots", "-1", "1GB", "1 ", "1.2.3", "1é"].map(parse), [None; 7]);
        assert_eq!([0, 300, 4000, 1500 << 30].map(show), ["0", "300m", "4", "1536Mi"]);
    }
}
