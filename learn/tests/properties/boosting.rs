//! Fitting a booster with no driver and no workers.

use policyjob_learn::boosting::{BoostedModel, Booster, BoosterRows, Boosting, FitThreads};
use policyjob_learn::causal::plan::{DataShape, TrainingPlan};
use policyjob_learn::causal::propensity::PropensitySource;
use policyjob_learn::data::arms::ArmId;
use policyjob_learn::data::block::Block;
use policyjob_learn::histogram::encoding::Misshapen;
use policyjob_learn::labels::Labels;
use policyjob_learn::numeric::kernel::Kernel;
use policyjob_learn::numeric::link::Link;
use policyjob_learn::objective::Target;
use policyjob_learn::tree::learner::{Learner, LearnerKind};

use crate::experiment::{Binned, RawRow, raw_rows};

const RESPONDING_ARM: usize = 1;

/// One arm adds 4 to the outcome where the first feature is above 2.
fn planted_rows() -> Vec<RawRow> {
    let plant = |row: RawRow| {
        let responds = row.arm == RESPONDING_ARM && row.numbers[0] > 2.0;
        RawRow {
            outcome: row.outcome + 4.0 * f64::from(responds),
            ..row
        }
    };
    (0..20).flat_map(|seed| raw_rows(seed, None)).map(plant).collect()
}

struct OneThread;

impl FitThreads for OneThread {
    type Error = Misshapen;

    fn map<T: Send, U: Send>(&self, items: Vec<T>, call: impl Fn(T) -> U + Sync) -> Result<Vec<U>, Misshapen> {
        Ok(items.into_iter().map(call).collect())
    }
}

fn fit(booster: &Booster, binned: &Binned) -> BoostedModel {
    let stored: Vec<_> = binned.blocks.iter().map(|block| block.stored().clone()).collect();
    let block = Block::join(&stored, binned.blocks[0].layout().clone());
    let rows = BoosterRows {
        block: &block,
        labels: &Labels::given(&block),
        cap: f64::MAX,
        start: None,
    };
    let boosting = Boosting::new(booster, &binned.label_stats, Kernel::fastest());
    boosting.fit(binned.finder(&booster.learner), rows, &OneThread).unwrap()
}

#[test]
fn a_booster_finds_a_planted_effect_and_the_same_model_in_any_order_of_rows() {
    let rows = planted_rows();
    let learner = Learner {
        feature_share: 1.0,
        trees: 30,
        ..Learner::new(LearnerKind::Boosted)
    };
    let shape = DataShape {
        rows: rows.len() as f64,
        event_share: 0.5,
        arms: 4,
        levels: 20,
        link: Link::Identity,
        weighted: false,
    };
    let plan = TrainingPlan::new(&learner, PropensitySource::Shares, shape);
    let booster = plan.booster(plan.ids(|target| target == Target::Effects)[0]);

    let binned = Binned::new(&rows, 1);
    let model = fit(booster, &binned);
    for tree in &model.rounds[0] {
        assert_eq!(tree.moved, Some(ArmId(RESPONDING_ARM as u8)));
        assert_eq!(tree.structure.nodes()[0].unwrap().split.feature, 0);
    }
    assert_eq!(fit(booster, &Binned::new(&rows, 5)), model);
}
