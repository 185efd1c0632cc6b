//! The policy behind `latest`, which a gate compares the new one with, and the rows on which that is fair.

use policyjob_learn::data::block::HoldoutDraw;
use policyjob_learn::policy::Policy;
use policyjob_learn::refuse;
use policyjob_protocol::failure::{Failure, Result};
use policyjob_protocol::id::RunId;
use policyjob_protocol::job::{Job, Train};
use policyjob_protocol::publication::Gate;

use crate::output::promotion::HoldoutRule;
use crate::output::record::Record;
use crate::output::results::{find_policy, latest_run};
use crate::storage::Storage;

/// What messages call it. No policy of a job can have this name, since theirs are shorter.
pub(crate) const INCUMBENT: &str = "the policy behind latest, which output.promoteIf compares the new one with";

pub(crate) struct Incumbent {
    pub run: RunId,
    pub policy: Policy,
    pub record: Record,
}

impl Incumbent {
    /// None if the job has no such gate, or its output no `latest`.
    pub fn find(job: &Job, storage: &Storage) -> Result<Option<Self>> {
        if job.gate.margin.is_none() {
            return Ok(None);
        }
        Self::read(&job.output, storage).map_err(|failure| failure.in_field(Gate::MARGIN_FIELD))
    }

    fn read(output: &str, storage: &Storage) -> Result<Option<Self>> {
        let Some(run) = latest_run(storage, output)? else {
            return Ok(None);
        };
        let folder = format!("{output}/runs/{run}");
        if storage.pin(&format!("{folder}/policy.json"))?.is_none() {
            refuse!("the latest run, {folder}, has no policy to compare with; run once without this condition");
        }
        let saved = find_policy(storage, &folder)?;
        let Some(record) = saved.record(storage)? else {
            refuse!("{} has no result.json that belongs to its policy", saved.folder);
        };
        Ok(Some(Self {
            run,
            policy: saved.policy,
            record,
        }))
    }

    /// The draws that a unit must all be held out by, for neither policy to have seen it.
    ///
    /// A holdout by condition needs none, since the job's log has that condition already.
    pub fn unseen_units(&self, train: &Train) -> Result<Vec<HoldoutDraw>> {
        let own = HoldoutRule::of(train)?;
        let cause = match (&own, &self.record.holdout) {
            (Some(own), Some(earlier)) if own.is_comparable(earlier) => {
                return Ok([own, earlier].into_iter().filter_map(HoldoutRule::draw).collect());
            }
            (_, Some(earlier)) => format!("that one held out {}", earlier.describe()),
            (_, None) => "that one records no holdout by id or by condition".into(),
        };
        Err(Failure::Invalid(format!(
            "{}: it cannot be known which rows the latest run, {}, was not trained on: {cause}\n  \
             add evaluate, with a log that neither policy has seen; or run once without this condition",
            Gate::MARGIN_FIELD,
            self.run
        )))
    }
}
