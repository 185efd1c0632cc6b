//! Writing out dates and times, which features and SQL take as days since 1970-01-01 in UTC.

use chrono::{DateTime, NaiveDateTime};

const MILLIS_PER_DAY: f64 = 86_400_000.0;

/// To the nearest millisecond, if the calendar reaches so far.
pub fn moment(days: f64) -> Option<NaiveDateTime> {
    let millis = (days * MILLIS_PER_DAY).round() as i64;
    Some(DateTime::from_timestamp_millis(millis)?.naive_utc())
}

/// As ISO 8601 with a space, and without the time at midnight.
pub fn format(days: f64) -> String {
    match moment(days) {
        Some(moment) => moment.to_string().trim_end_matches(" 00:00:00").into(),
        None => days.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn midnight_is_left_out() {
        assert_eq!(format(19_753.0), "2024-01-31");
        assert_eq!(format(19_753.75), "2024-01-31 18:00:00");
    }
}
