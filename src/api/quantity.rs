//! Kubernetes quantities as whole thousandths, the finest unit that quotas count in.

pub type Millis = i128;

/// The quantity `1`.
pub(crate) const ONE: Millis = 1000;

/// What [`parse`] reads, for a schema.
pub(crate) const PATTERN: &str = "^([0-9]+([.][0-9]*)?|[.][0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$";

/// Sums of any number of pods stay far inside the type.
const LARGEST: Millis = 1 << 90;
/// Sums of a few sizes stay inside a `u64`.
const LARGEST_BYTES: Millis = 1 << 62;

const MEBI: Millis = ONE << 20;
const GIBI: Millis = ONE << 30;
const TEBI: Millis = ONE << 40;

/// What a quantity's suffix multiplies it by.
enum Multiplier {
    PowerOfTwo(u32),
    PowerOfTen(i32),
}

impl Multiplier {
    fn of(suffix: &str) -> Option<Self> {
        Some(match suffix {
            "n" => Self::PowerOfTen(-9),
            "u" => Self::PowerOfTen(-6),
            "m" => Self::PowerOfTen(-3),
            "" => Self::PowerOfTen(0),
            "k" => Self::PowerOfTen(3),
            "M" => Self::PowerOfTen(6),
            "G" => Self::PowerOfTen(9),
            "T" => Self::PowerOfTen(12),
            "P" => Self::PowerOfTen(15),
            "E" => Self::PowerOfTen(18),
            "Ki" => Self::PowerOfTwo(10),
            "Mi" => Self::PowerOfTwo(20),
            "Gi" => Self::PowerOfTwo(30),
            "Ti" => Self::PowerOfTwo(40),
            "Pi" => Self::PowerOfTwo(50),
            "Ei" => Self::PowerOfTwo(60),
            _ => {
                let exponent: i8 = suffix.strip_prefix(['e', 'E'])?.parse().ok()?;
                Self::PowerOfTen(exponent.into())
            }
        })
    }
}

/// A quantity that is not negative, rounded up to thousandths.
pub fn parse(text: &str) -> Option<Millis> {
    let suffix_start = text.find(|c: char| !c.is_ascii_digit() && c != '.');
    let (number, suffix) = text.split_at(suffix_start.unwrap_or(text.len()));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));

    // The quantity is `mantissa` times ten to the `exponent`, in thousandths.
    let mut mantissa: Millis = format!("{whole}{fraction}").parse().ok()?;
    let mut exponent = ONE.ilog10() as i32 - fraction.len() as i32;
    match Multiplier::of(suffix)? {
        Multiplier::PowerOfTwo(power) => mantissa = mantissa.saturating_mul(1 << power),
        Multiplier::PowerOfTen(power) => exponent += power,
    }

    let scale = Millis::saturating_pow(10, exponent.unsigned_abs());
    let millis = if exponent >= 0 {
        mantissa.saturating_mul(scale)
    } else {
        mantissa / scale + Millis::from(mantissa % scale != 0)
    };
    Some(millis.min(LARGEST))
}

/// A quantity as Kubernetes would print it.
pub(crate) fn show(millis: Millis) -> String {
    if millis == 0 {
        return "0".into();
    }
    for (size, suffix) in [(TEBI, "Ti"), (GIBI, "Gi"), (MEBI, "Mi"), (ONE, "")] {
        if millis % size == 0 {
            return format!("{}{suffix}", millis / size);
        }
    }
    format!("{millis}m")
}

/// A quantity such as `10Gi`, in bytes.
pub fn bytes(text: &str) -> Result<u64, String> {
    let bytes = parse(text).ok_or("write a size such as 512Mi or 10Gi")? / ONE;
    Ok(bytes.min(LARGEST_BYTES) as u64)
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
