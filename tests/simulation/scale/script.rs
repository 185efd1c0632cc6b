//! What workers would report of a job that has no real rows, and the work that each task stands for.

use std::collections::BTreeMap;

use policyjob_engine::plan::layout::Tuning;
use policyjob_learn::additive::Additive;
use policyjob_learn::boosting::{Booster, EarlyStopping, Loss};
use policyjob_learn::causal::plan::TrainingPlan;
use policyjob_learn::data::block::RowLayout;
use policyjob_learn::numeric::link::Link;
use policyjob_learn::objective::Target;
use policyjob_learn::tree::ROOT;
use policyjob_learn::tree::split::Candidate;
use policyjob_protocol::input::InputRole;
use policyjob_protocol::job::{Dimensions, Train};
use policyjob_protocol::task::{Assignment, Inspection, NodeBatch, Task, TaskOutput};
use policyjob_worker::output::record::Published;
use serde::Deserialize;
use serde_json::json;

use super::costs::{self, Seconds};

/// The table is that of the benchmarks' `speed` world.
const FEATURES: usize = 32;
const ARMS: usize = 4;
const BINS: usize = 65;
const EVENT_SHARE: f64 = 0.4;
const ROWS_PER_INPUT_SPLIT: u64 = 1 << 17;

/// A histogram's cell travels as a sum and a weight, and a table's as ten sums of about five bytes.
const HISTOGRAM_CELL_BYTES: f64 = 16.0;
const TABLE_CELL_BYTES: f64 = 50.0;
const PROFILE_BYTES: f64 = 2.3e6;
/// Any other sum.
const SUM_BYTES: f64 = 2e4;

/// The loss falls by this much in each round that helps.
const FIRST_LOSS: u128 = 1 << 60;
const LOSS_FALL: u128 = FIRST_LOSS >> 11;

/// A job of the default learner, and the workers that it gets.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Scenario {
    pub rows: u64,
    pub workers: usize,
    pub threads: usize,
    /// Each has a shuffle service.
    pub nodes: usize,
    pub block_bytes: Option<u64>,
    /// The job's `trees`.
    pub most_rounds: u32,
    /// How long each additive model and each booster goes on, by its id.
    pub passes: Vec<u32>,
    pub rounds: Vec<u32>,
}

impl Scenario {
    pub fn tuning(&self) -> Tuning {
        let default = Tuning::default();
        Tuning {
            block_bytes: self.block_bytes.unwrap_or(default.block_bytes),
            ..default
        }
    }
}

/// What one task does, between fetching its inputs and putting its shards.
#[derive(Default)]
pub struct Work {
    /// Pieces that the worker's cores take in turn.
    pub on_cores: Vec<Seconds>,
    /// What follows on the task's own thread.
    pub alone: Seconds,
    /// Calls to the object store, one after another.
    pub storage_calls: u32,
    pub shards: u32,
    pub shard_bytes: f64,
}

pub struct Script {
    scenario: Scenario,
    dimensions: Dimensions,
    plan: TrainingPlan,
    training_rows: f64,
    /// For each booster, the last round that helps.
    best_rounds: Vec<u32>,
    /// Known once the rows have been dealt out.
    blocks: u32,
}

fn loss(round: u32, best_round: u32) -> u128 {
    FIRST_LOSS - LOSS_FALL * u128::from(round.min(best_round))
}

/// The last round that must help, if a booster is to grow so many.
fn best_round(booster: &Booster, rounds: u32) -> u32 {
    let grown = |best_round: u32| {
        let mut early_stopping = EarlyStopping::new(booster);
        let stops = |&round: &u32| {
            let error = loss(round, best_round);
            !early_stopping.goes_on(Loss { error, units: 1 << 20 })
        };
        (0..).find(stops).unwrap() + 1
    };
    (0..=rounds).min_by_key(|&best| grown(best).abs_diff(rounds)).unwrap()
}

/// A split of every node, whose sides can be split again.
fn splits(batch: &NodeBatch, booster: &Booster) -> Vec<Option<Candidate>> {
    let candidate = json!({
        "split": {"feature": 7, "cut": {"upTo": 30}, "missing": "Left"},
        "score": 1.0,
        "threshold": 0.5,
        "smaller": "Left",
        "divisible": {"left": true, "right": true},
        "update": {
            "moved": (booster.aim.target == Target::Effects).then_some(1),
            "steps": {"left": 0.1, "right": -0.1},
            "adds_to_node": false,
        },
    });
    vec![serde_json::from_value(candidate).unwrap(); batch.nodes.len()]
}

impl Script {
    pub fn new(scenario: &Scenario, train: &Train) -> Self {
        let dimensions = Dimensions {
            rows: scenario.rows,
            features: FEATURES as u16,
            arms: ARMS as u8,
            bins: BINS as u16,
            levels: (FEATURES * BINS) as u32,
            events: (scenario.rows as f64 * EVENT_SHARE) as u64,
            link: Link::Logit,
            ..Dimensions::SMALLEST
        };
        let plan = train.plan(dimensions);
        let boosters = plan.boosters.iter().zip(&scenario.rounds);
        Self {
            scenario: scenario.clone(),
            dimensions,
            best_rounds: boosters.map(|(booster, &rounds)| best_round(booster, rounds)).collect(),
            plan,
            training_rows: train.fitted_rows(dimensions),
            blocks: 0,
        }
    }

    pub fn grows_effects(&self, booster: u16) -> bool {
        self.plan.booster(booster).aim.target == Target::Effects
    }

    fn input_splits(&self) -> u32 {
        self.scenario.rows.div_ceil(ROWS_PER_INPUT_SPLIT) as u32
    }

    fn booster(&self, batch: &NodeBatch) -> &Booster {
        self.plan.booster(batch.booster.unwrap())
    }

    pub fn output(&self, assignment: &Assignment) -> TaskOutput {
        match &*assignment.task {
            Task::Inspect => TaskOutput::Inspected(Box::new(Inspection {
                input_splits: BTreeMap::from([(InputRole::Train, self.input_splits())]),
                ..Inspection::default()
            })),
            Task::Contract { .. } => TaskOutput::Contract(self.dimensions),
            &Task::UpdateTables { model, pass } if pass + 1 < self.scenario.passes[usize::from(model)] => {
                TaskOutput::AnotherPass
            }
            Task::BuildHistograms {
                node_batch, history, ..
            } => {
                let portion = &assignment.blocks.as_ref().unwrap().portion;
                let best_round = self.best_rounds[usize::from(node_batch.booster.unwrap())];
                let share = |whole: u128| whole / u128::from(portion.out_of) * u128::from(portion.blocks.len());
                let loss = Loss {
                    error: share(loss(history.rounds(), best_round)),
                    units: share(self.training_rows as u128) as u64,
                };
                let has_all_blocks = portion.blocks.len() == portion.out_of;
                let splits = has_all_blocks.then(|| splits(node_batch, self.booster(node_batch)));
                TaskOutput::Counted { loss, splits }
            }
            Task::FindSplits { node_batch, .. } => TaskOutput::Splits(splits(node_batch, self.booster(node_batch))),
            Task::Commit { .. } => TaskOutput::Published(json!(Published::default()).to_string()),
            _ => TaskOutput::Done,
        }
    }

    /// The features that a batch's nodes count, and their cells, both summed over the nodes.
    fn features_and_cells(&self, batch: &NodeBatch) -> (f64, f64) {
        let booster = self.booster(batch);
        let (mut features, mut cells) = (0, 0);
        for node in &batch.nodes {
            let counted = booster.learner.searched(node.tree, node.node, FEATURES, 0..FEATURES);
            features += counted.len();
            cells += counted.len() * BINS * booster.columns(node.moved, ARMS);
        }
        (features as f64, cells as f64)
    }

    /// The counting of one block of so many rows.
    fn count(&self, batch: &NodeBatch, rows: f64) -> Seconds {
        let booster = self.booster(batch);
        let costs = match booster.aim.target {
            Target::Effects => costs::EFFECTS,
            _ => costs::BASELINE,
        };
        let rows = rows * booster.row_share;
        let drawn = rows * f64::from(booster.folds - 1) * booster.learner.row_share;
        let features = self.features_and_cells(batch).0 / batch.nodes.len() as f64;
        let before_counting = match batch.nodes[0].node {
            ROOT => rows * costs.row + drawn * costs.drawn_row,
            _ => drawn * costs::PARTITIONED_ROW,
        };
        before_counting + drawn * (costs::COUNTED_ROW + features * costs::UPDATE)
    }

    pub fn work(&mut self, assignment: &Assignment) -> Work {
        let rows = self.scenario.rows as f64;
        let row_bytes = RowLayout::plain(FEATURES).width() as f64;
        let split_rows = rows / f64::from(self.input_splits());
        let (blocks, block_rows) = assignment.blocks.as_ref().map_or((0, 0.0), |used| {
            let portion = &used.portion;
            (
                portion.blocks.len() as usize,
                self.training_rows / f64::from(portion.out_of),
            )
        });
        let sum = |per_row: Seconds, bytes: f64| Work {
            on_cores: vec![block_rows * per_row; blocks],
            shards: 1,
            shard_bytes: bytes,
            ..Work::default()
        };
        let shuffle = |rows: f64, per_row: Seconds, shards: u32, bytes: f64| Work {
            alone: rows * per_row,
            shards,
            shard_bytes: bytes,
            ..Work::default()
        };

        match &*assignment.task {
            Task::Profile { .. } => shuffle(split_rows, costs::PROFILED_ROW, 3, PROFILE_BYTES),
            Task::MergeProfiles => shuffle(0.0, 0.0, 3, PROFILE_BYTES),
            &Task::Scatter { shards, .. } => {
                self.blocks = shards;
                shuffle(split_rows, costs::SCATTERED_ROW, shards, split_rows * row_bytes)
            }
            &Task::Regroup { groups, blocks, .. } => {
                self.blocks = blocks;
                let rows = split_rows * assignment.inputs.len() as f64 / f64::from(groups);
                shuffle(rows, 0.0, blocks / groups, rows * row_bytes)
            }
            Task::Gather { .. } => {
                let rows = rows / f64::from(self.blocks);
                shuffle(rows, costs::GATHERED_ROW, 2, rows * row_bytes)
            }
            Task::Hold => Work {
                shards: 0,
                ..sum(costs::HELD_ROW, 0.0)
            },
            Task::SumLabels { .. } => sum(costs::LABELLED_ROW, SUM_BYTES),
            &Task::SumLevels { model, .. } => {
                let columns = Additive::columns(self.plan.additive(model).aim.target, ARMS);
                Work {
                    storage_calls: 1,
                    ..sum(costs::TABLES_ROW, (FEATURES * BINS * columns) as f64 * TABLE_CELL_BYTES)
                }
            }
            Task::SumParts => {
                let rounds = f64::from(self.scenario.rounds.iter().sum::<u32>());
                sum(costs::STACKED_ROW + rounds * costs::STACKED_ROW_AND_ROUND, SUM_BYTES)
            }
            Task::SumDesign | Task::SumEffects | Task::Evaluate => sum(costs::EVALUATED_ROW, SUM_BYTES),
            Task::Diagnose | Task::DrawSample { .. } => sum(0.0, SUM_BYTES),
            Task::BuildHistograms { node_batch, .. } => {
                let cells = self.features_and_cells(node_batch).1;
                let mut on_cores = vec![self.count(node_batch, block_rows); blocks];
                for thread in on_cores.iter_mut().take(self.scenario.threads) {
                    *thread += cells * costs::THREAD_CELL;
                }
                Work {
                    on_cores,
                    alone: cells * costs::WRITTEN_CELL,
                    shards: node_batch.reducers.len() as u32,
                    shard_bytes: cells * HISTOGRAM_CELL_BYTES,
                    ..Work::default()
                }
            }
            Task::FindSplits {
                node_batch, portions, ..
            } => {
                let cells = self.features_and_cells(node_batch).1 / node_batch.reducers.len() as f64;
                Work {
                    alone: cells * (f64::from(*portions) * costs::MERGED_CELL + costs::SEARCHED_CELL),
                    ..Work::default()
                }
            }
            Task::UpdateTables { .. } => Work {
                alone: costs::TABLES_UPDATE,
                storage_calls: 3,
                ..Work::default()
            },
            _ => Work {
                storage_calls: 1,
                ..Work::default()
            },
        }
    }
}
