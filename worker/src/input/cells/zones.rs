//! Time zones that are given by name.

use chrono::{NaiveDateTime, Offset, TimeZone};
use chrono_tz::Tz;

const SECONDS_PER_HOUR: i32 = 3600;

/// Abbreviations with their hours ahead of UTC. Those with several meanings, such as CST, IST and BST, are left out.
const ABBREVIATIONS: [(&str, i32); 25] = [
    ("UTC", 0),
    ("GMT", 0),
    ("WET", 0),
    ("WEST", 1),
    ("CET", 1),
    ("CEST", 2),
    ("EET", 2),
    ("EEST", 3),
    ("SAST", 2),
    ("MSK", 3),
    ("HKT", 8),
    ("SGT", 8),
    ("JST", 9),
    ("KST", 9),
    ("AEST", 10),
    ("AEDT", 11),
    ("NZST", 12),
    ("NZDT", 13),
    ("EDT", -4),
    ("EST", -5),
    ("CDT", -5),
    ("MDT", -6),
    ("MST", -7),
    ("PDT", -7),
    ("PST", -8),
];

/// The seconds by which a zone such as `CET` or `Europe/Berlin` is ahead of UTC at a local time.
///
/// A time that occurs twice, when the clocks go back, is taken as the earlier.
pub(super) fn offset_seconds(name: &str, local: NaiveDateTime) -> Option<i32> {
    if let Some((_, hours)) = ABBREVIATIONS.iter().find(|(abbreviation, _)| *abbreviation == name) {
        return Some(hours * SECONDS_PER_HOUR);
    }
    let zone: Tz = name.parse().ok()?;
    let offset = zone.offset_from_local_datetime(&local).earliest();
    let offset = offset.unwrap_or_else(|| zone.offset_from_utc_datetime(&local));
    Some(offset.fix().local_minus_utc())
}
