//! What a schedule does at one moment. The rules are those of a CronJob.

use jiff::Timestamp;

use crate::api::schedule::{ConcurrencyPolicy, Timetable};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ScheduleAction {
    Nothing,
    /// Make the job for this time.
    Create(Timestamp),
    /// Delete the jobs that have not ended. The job for this time is made once they have gone.
    Replace(Timestamp),
    /// The job for this time is made once the earlier ones have ended, unless it is too late by then.
    Wait(Timestamp),
    /// This time is past its `startingDeadlineSeconds`.
    Miss(Timestamp),
}

/// `handled` is the last time that got a job, or else when the schedule was made. Of the times since, only the last counts.
pub(crate) fn decide(
    timetable: &Timetable,
    handled: Timestamp,
    has_active_job: bool,
    now: Timestamp,
) -> ScheduleAction {
    let Timetable { spec, calendar } = timetable;
    if spec.suspend == Some(true) {
        return ScheduleAction::Nothing;
    }
    let Some(due) = calendar.last_by(now).filter(|&time| time > handled) else {
        return ScheduleAction::Nothing;
    };
    let seconds_late = now.as_second() - due.as_second();
    if spec
        .starting_deadline_seconds
        .is_some_and(|deadline| seconds_late > deadline.into())
    {
        return ScheduleAction::Miss(due);
    }
    match spec.concurrency_policy.unwrap_or_default() {
        ConcurrencyPolicy::Forbid if has_active_job => ScheduleAction::Wait(due),
        ConcurrencyPolicy::Replace if has_active_job => ScheduleAction::Replace(due),
        _ => ScheduleAction::Create(due),
    }
}

#[cfg(test)]
mod tests {
    use jiff::SignedDuration;
    use serde_json::{Value, json};

    use super::*;
    use crate::api::check;
    use crate::controller::fixtures::schedule_spec;

    fn timetable(changes: Value) -> Timetable {
        check::timetable(schedule_spec(changes)).unwrap()
    }

    fn at(time: &str) -> Timestamp {
        format!("{time}:00Z").parse().unwrap()
    }

    /// The times that get a job, when the schedule is looked at every 7 minutes for so many hours.
    fn jobs(schedule: &str, zone: &str, from: &str, hours: i64) -> Vec<Timestamp> {
        let timetable = timetable(json!({"schedule": schedule, "timeZone": zone}));
        let mut times = vec![at(from)];
        for minute in (0..hours * 60).step_by(7) {
            let now = at(from) + SignedDuration::from_mins(minute);
            if let ScheduleAction::Create(time) = decide(&timetable, times[times.len() - 1], false, now) {
                times.push(time);
            }
        }
        times.split_off(1)
    }

    #[test]
    fn a_time_that_the_clocks_skip_or_repeat_gets_one_job() {
        let in_paris = |from| jobs("30 2 * * *", "Europe/Paris", from, 72);
        assert_eq!(
            in_paris("2027-03-27T00:00"),
            ["2027-03-27T01:30", "2027-03-28T01:00", "2027-03-29T00:30"].map(at)
        );
        assert_eq!(
            in_paris("2027-10-30T00:00"),
            ["2027-10-30T00:30", "2027-10-31T00:30", "2027-11-01T01:30"].map(at)
        );
    }

    #[test]
    fn each_day_of_a_year_gets_one_job_in_zones_with_odd_changes() {
        for zone in [
            "America/New_York",
            "America/Santiago",
            "Australia/Lord_Howe",
            "Asia/Kathmandu",
        ] {
            for schedule in ["@daily", "30 1 * * *", "15 2 * * *"] {
                let calendar = timetable(json!({"timeZone": zone})).calendar;
                let times = jobs(schedule, zone, "2027-01-01T12:00", 365 * 24);
                assert_eq!(times.len(), 365, "{schedule} in {zone}");
                let is_next_day = |pair: &[Timestamp]| calendar.day(pair[0]).succ_opt() == Some(calendar.day(pair[1]));
                assert!(times.windows(2).all(is_next_day), "{schedule} in {zone}");
            }
        }
    }

    #[test]
    fn an_hourly_schedule_keeps_its_pace_through_both_changes() {
        for from in ["2027-03-27T22:30", "2027-10-30T22:30"] {
            let times = jobs("0 * * * *", "Europe/Paris", from, 6);
            assert_eq!(times.len(), 6);
            assert!(
                times
                    .windows(2)
                    .all(|pair| pair[1].duration_since(pair[0]).as_mins() == 60)
            );
        }
    }

    #[test]
    fn after_any_gap_only_the_last_time_counts_and_only_within_its_deadline() {
        let after_years = |changes| {
            decide(
                &timetable(changes),
                at("2020-01-01T00:00"),
                true,
                at("2027-06-01T02:05"),
            )
        };
        let due = at("2027-06-01T02:00");
        assert_eq!(after_years(json!({})), ScheduleAction::Create(due));
        assert_eq!(
            after_years(json!({"startingDeadlineSeconds": 300})),
            ScheduleAction::Create(due)
        );
        assert_eq!(
            after_years(json!({"startingDeadlineSeconds": 299})),
            ScheduleAction::Miss(due)
        );
        assert_eq!(
            after_years(json!({"concurrencyPolicy": "Forbid"})),
            ScheduleAction::Wait(due)
        );
        assert_eq!(
            after_years(json!({"concurrencyPolicy": "Replace"})),
            ScheduleAction::Replace(due)
        );
        assert_eq!(after_years(json!({"suspend": true})), ScheduleAction::Nothing);
    }
}
