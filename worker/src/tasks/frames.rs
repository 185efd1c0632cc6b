//! Scoring a frame with no job around it, which is quick enough for one row. It gives what a job with no limits does.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::{RecordBatch, new_empty_array};
use arrow_schema::SchemaRef;
use parking_lot::Mutex;
use policyjob_learn::decision::RowIdentity;
use policyjob_learn::decision::actions::Candidates;
use policyjob_learn::decision::choice::ArmChooser;
use policyjob_learn::finding::Finding;
use policyjob_learn::numeric::kernel::Kernel;
use policyjob_learn::policy::Policy;
use policyjob_learn::policy::scorer::PolicyScorer;
use policyjob_protocol::failure::{Failure, Result};
use policyjob_protocol::input::Input;
use policyjob_protocol::job::Score;

use super::apply::batches::{Binned, bin_batch};
use super::findings::scores::of_frame;
use super::ingest::policy_columns::{PolicyColumns, ScoringPlan};
use crate::input::select::{self, PassThrough};
use crate::input::{Batch, FramePlan, frame_header};
use crate::output::record::{PolicyOrigin, Record};
use crate::output::score_columns::{ScoreColumns, ScoredRows};
use crate::output::scores::ScoreTotals;
use crate::storage::{DataFrame, FrameSlice};
use crate::threads::{in_parallel, on_deep_stack};

/// The rows that each thread scores between two calls of a caller's `go_on`.
const ROUND_ROWS: usize = 1 << 19;

/// How to score frames of one schema, with some columns to keep.
struct BoundPolicy {
    keep: Option<Vec<String>>,
    columns: ScoringPlan,
    plan: FramePlan,
    kept: Vec<PassThrough>,
}

pub struct FrameScorer {
    pub policy: Policy,
    /// That of the result which the policy came from.
    pub record: Option<Record>,
    origin: Option<PolicyOrigin>,
    scorer: PolicyScorer,
    kernel: Kernel,
    /// For the schema of the last frame.
    bound: Mutex<Option<Arc<BoundPolicy>>>,
}

pub struct ScoredFrame {
    pub scores: DataFrame,
    pub findings: Vec<Finding>,
}

/// Some rows' scores, and their sums.
struct ScoredStretch {
    batches: Vec<RecordBatch>,
    totals: ScoreTotals,
}

impl FrameScorer {
    pub fn new(policy: Policy, record: Option<Record>, kernel: Kernel) -> Self {
        Self {
            origin: record.clone().map(|record| PolicyOrigin::of(record, &policy)),
            scorer: policy.scorer(),
            policy,
            record,
            kernel,
            bound: Mutex::default(),
        }
    }

    fn score_columns(&self) -> ScoreColumns<'_> {
        ScoreColumns::plain(self.policy.contract(), self.policy.decision())
    }

    /// With no columns to `keep`, it keeps the policy's id if the frame has that.
    fn bind(&self, schema: &SchemaRef, keep: Option<&[String]>) -> Result<BoundPolicy> {
        let needed = PolicyColumns::of_saved(&self.policy);
        let columns = needed.plan(&Input::default())?;
        let header = frame_header(schema, &columns.logical);
        columns.require_features(&header)?;

        let id = needed.id.filter(|id| header.resolve(id).is_some());
        let score = Score {
            input: Input::default(),
            policy: None,
            keep: Some(keep.map_or_else(|| id.into_iter().cloned().collect(), <[String]>::to_vec)),
            reasons: 0,
        };
        let kept = select::kept(&score, &header, None, |name| columns.inherited_column(name))?;
        select::check_kept(&kept, &self.score_columns().names())?;

        let mut wanted: BTreeSet<String> = columns.features.iter().cloned().collect();
        wanted.extend(kept.iter().map(|kept| kept.column.clone()));
        Ok(BoundPolicy {
            keep: keep.map(<[String]>::to_vec),
            plan: FramePlan::new(schema.clone(), &header, columns.logical.clone(), &wanted)?,
            columns,
            kept,
        })
    }

    fn bound(&self, schema: &SchemaRef, keep: Option<&[String]>) -> Result<Arc<BoundPolicy>> {
        let last = self.bound.lock().clone();
        let fits =
            |bound: &Arc<BoundPolicy>| bound.plan.schema.fields() == schema.fields() && bound.keep.as_deref() == keep;
        if let Some(bound) = last.filter(fits) {
            return Ok(bound);
        }
        let bound = Arc::new(on_deep_stack(|| self.bind(schema, keep))??);
        *self.bound.lock() = Some(bound.clone());
        Ok(bound)
    }

    fn score_batch(&self, bound: &BoundPolicy, batch: &Batch, totals: &mut ScoreTotals) -> Result<RecordBatch> {
        let Binned { bins, unseen } = bin_batch(self.kernel, &self.policy, batch, &bound.columns.features, &mut [])?;
        let terms = batch.terms(&bound.columns.terms)?;
        let scores = self.scorer.score(self.kernel, &bins);
        let candidates = Candidates {
            menu: &self.policy.menu(&terms)?,
            scores: &scores,
            exploration: None,
        };
        let actions = candidates.act(&mut ArmChooser::Unlimited, |_| RowIdentity::default());
        totals.add_unsigned(&bins, &unseen, &actions, actions.spend(candidates.menu));

        let rows = ScoredRows {
            scores: &scores,
            actions,
            reasons: None,
        };
        self.score_columns().with_kept(batch, &bound.kept, rows)
    }

    fn score_slices<'a>(
        &self,
        bound: &BoundPolicy,
        slices: impl Iterator<Item = FrameSlice<'a>>,
    ) -> Result<ScoredStretch> {
        let mut batches = Vec::new();
        let mut totals = ScoreTotals::new(&self.policy);
        for slice in slices {
            bound.plan.read(slice, |batch| {
                batches.push(self.score_batch(bound, batch, &mut totals)?);
                Ok(())
            })?;
        }
        Ok(ScoredStretch { batches, totals })
    }

    /// The scores' schema, from a batch with no rows.
    fn score_nothing(&self, bound: &BoundPolicy) -> Result<ScoredStretch> {
        let fields = bound.plan.schema.fields().iter();
        let columns = fields.map(|field| new_empty_array(field.data_type())).collect();
        let batch = RecordBatch::try_new(bound.plan.schema.clone(), columns).map_err(Failure::bug)?;
        let slice = FrameSlice {
            batch: &batch,
            offset: 0,
            rows: 0,
            first_row: 0,
        };
        self.score_slices(bound, std::iter::once(slice))
    }

    /// `go_on` is asked between rounds of rows, on the calling thread. If it says no, there is no result.
    pub fn score(
        &self,
        frame: &DataFrame,
        keep: Option<&[String]>,
        threads: usize,
        mut go_on: impl FnMut() -> bool,
    ) -> Result<Option<ScoredFrame>> {
        let bound = self.bound(frame.schema(), keep)?;
        let batch_rows = bound.plan.batch_rows();
        let score_rows = |rows: &Range<usize>| self.score_slices(&bound, frame.slices(rows.clone(), batch_rows));

        let rows = frame.rows();
        let mut stretches = Vec::new();
        if rows == 0 {
            stretches.push(on_deep_stack(|| self.score_nothing(&bound))??);
        } else if rows <= batch_rows && !bound.plan.has_sql() {
            stretches.push(score_rows(&(0..rows))?);
        } else {
            let stretch_rows = rows.div_ceil(threads).next_multiple_of(batch_rows).min(ROUND_ROWS);
            let ranges: Vec<Range<usize>> = (0..rows)
                .step_by(stretch_rows)
                .map(|start| start..rows.min(start + stretch_rows))
                .collect();
            for round in ranges.chunks(threads) {
                if !stretches.is_empty() && !go_on() {
                    return Ok(None);
                }
                stretches.extend(in_parallel(round, threads, score_rows)?);
            }
        }

        let whole = stretches.into_iter().reduce(|mut whole, next| {
            whole.batches.extend(next.batches);
            whole.totals.merge(&next.totals);
            whole
        });
        let ScoredStretch { batches, totals } = whole.ok_or_else(|| Failure::bug("no rows were scored"))?;
        let schema = batches.first().map(RecordBatch::schema);
        Ok(Some(ScoredFrame {
            findings: of_frame(&self.policy, &totals, self.origin.as_ref())?,
            scores: DataFrame::new(schema.ok_or_else(|| Failure::bug("no batch was scored"))?, batches),
        }))
    }
}
