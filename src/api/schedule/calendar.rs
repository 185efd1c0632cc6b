//! The times of a cron schedule in a time zone.
//!
//! The zones' rules are built in, so that they are the same in a pod as on a laptop.

use chrono::{DateTime, NaiveDate};
use chrono_tz::{TZ_VARIANTS, Tz};
use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule, Seconds, Year};
use jiff::Timestamp;
use policyjob_learn::phrase::{quote, suggestion};
use policyjob_learn::{Invalid, refuse};

#[derive(Clone, Debug)]
pub struct Calendar {
    cron: Cron,
    zone: Tz,
}

fn timestamp(time: DateTime<Tz>) -> Option<Timestamp> {
    Timestamp::from_second(time.timestamp()).ok()
}

impl Calendar {
    pub fn new(schedule: &str, zone: Option<&str>) -> Result<Self, Invalid> {
        let name = zone.unwrap_or("UTC");
        let Ok(zone) = name.parse() else {
            let hint = suggestion(name, TZ_VARIANTS.iter().map(|zone| zone.name()));
            refuse!(
                "spec.timeZone: {} is not a time zone, such as Europe/Paris{hint}",
                quote(name)
            );
        };
        if schedule.contains("TZ=") {
            refuse!("spec.schedule: a time zone cannot be set here; set spec.timeZone");
        }

        let parser = CronParser::builder()
            .seconds(Seconds::Disallowed)
            .year(Year::Disallowed)
            .sloppy_ranges(true)
            .fixed_time_rule(FixedTimeRule::NoWildcard)
            .build();
        let calendar = match parser.parse(schedule) {
            Ok(cron) => Self { cron, zone },
            Err(cause) => refuse!(
                "spec.schedule: {} is not a schedule of five fields, such as \"0 2 * * *\": {cause}",
                quote(schedule)
            ),
        };
        if calendar.next_after(Timestamp::UNIX_EPOCH).is_none() {
            refuse!("spec.schedule: {} names a day that never comes", quote(schedule));
        }
        Ok(calendar)
    }

    fn local(&self, time: Timestamp) -> DateTime<Tz> {
        let in_utc = DateTime::from_timestamp(time.as_second(), 0).unwrap_or_default();
        in_utc.with_timezone(&self.zone)
    }

    pub fn day(&self, time: Timestamp) -> NaiveDate {
        self.local(time).date_naive()
    }

    pub fn next_after(&self, time: Timestamp) -> Option<Timestamp> {
        timestamp(self.cron.find_next_occurrence(&self.local(time), false).ok()?)
    }

    /// The last of its times that is not after `time`.
    pub fn last_by(&self, time: Timestamp) -> Option<Timestamp> {
        timestamp(self.cron.find_previous_occurrence(&self.local(time), true).ok()?)
    }
}
