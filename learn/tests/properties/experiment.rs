//! Small random experiments, as raw rows and as the blocks and histograms that learning makes of them.

use policyjob_learn::data::block::{self, Block, HoldoutDraw, RowLayout};
use policyjob_learn::data::contract::request::{ContractRequest, FeatureRequest};
use policyjob_learn::data::contract::{Binning, Contract};
use policyjob_learn::data::profile::{Conclusion, Profile};
use policyjob_learn::data::table::{Column, ExtraColumn, ExtraValues, Rows};
use policyjob_learn::decision::FlatPrices;
use policyjob_learn::histogram::Histogram;
use policyjob_learn::histogram::counts::NodeCounts;
use policyjob_learn::histogram::encoding::HistogramReader;
use policyjob_learn::labels::stats::{LabelStats, LabelStatsAccumulator};
use policyjob_learn::labels::{LabelStage, Labels};
use policyjob_learn::numeric::kernel::Kernel;
use policyjob_learn::tree::learner::Learner;
use policyjob_learn::tree::row_sample::RowSample;
use policyjob_learn::tree::split::{Side, Split};
use policyjob_learn::tree::splitting::SplitFinder;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

const ARMS: [&str; 4] = ["a", "b", "control", "rare"];
pub const CONTROL: usize = 2;
pub const CATEGORIES: [&str; 5] = ["p", "q", "r", "s", "t"];
pub const COSTS: [f64; 4] = [0.05, 0.125, 0.0, 0.0];

#[derive(Clone, Copy, Debug)]
pub struct RawRow {
    pub category: Option<&'static str>,
    pub numbers: [f32; 2],
    pub arm: usize,
    pub outcome: f64,
    pub weight: f64,
}

/// Whole-numbered values, so that many lie on a boundary. `size` picks the width of the packed cells.
pub fn raw_rows(seed: u64, size: Option<f64>) -> Vec<RawRow> {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let missing = [0.0, 0.1, 0.5][rng.random_range(0..3)];
    let heaviest = [1, 5][rng.random_range(0..2)];
    let row = |index: usize| RawRow {
        category: (index < 4 || !rng.random_bool(missing)).then(|| CATEGORIES[rng.random_range(0..5)]),
        numbers: [(); 2].map(|()| {
            if rng.random_bool(missing) {
                f32::NAN
            } else {
                rng.random_range(-4..9) as f32
            }
        }),
        arm: match index {
            ..4 => index,
            _ if rng.random_bool(0.02) => 3,
            _ => rng.random_range(0..3),
        },
        outcome: match size {
            None => f64::from(rng.random_bool(0.4)),
            Some(size) if index == 0 => size,
            Some(_) => f64::from(rng.random_range(-4000..4000)) / 8.0,
        },
        weight: rng.random_range(1..=heaviest).into(),
    };
    (0..160).map(row).collect()
}

pub struct Binned {
    pub contract: Contract,
    pub label_stats: LabelStats,
    prices: FlatPrices,
    pub blocks: Vec<Block>,
}

impl Binned {
    pub fn new(raw: &[RawRow], blocks: usize) -> Self {
        let numbers = |index: usize| Column::Numbers(raw.iter().map(|row| row.numbers[index]).collect());
        let weighted = raw.iter().any(|row| row.weight != 1.0);
        let extras = if weighted {
            vec![
                ExtraValues {
                    column: ExtraColumn::Weight,
                    values: raw.iter().map(|row| row.weight as f32).collect(),
                },
                ExtraValues {
                    column: ExtraColumn::Propensity,
                    values: vec![1.0; raw.len()],
                },
            ]
        } else {
            Vec::new()
        };
        let layout = RowLayout {
            features: 3,
            extras: extras.iter().map(|extra| extra.column).collect(),
        };
        let rows = Rows {
            features: vec![
                numbers(0),
                numbers(1),
                Column::Categories(raw.iter().map(|row| row.category).collect()),
            ],
            arms: raw.iter().map(|row| ARMS[row.arm]).collect(),
            outcomes: raw.iter().map(|row| row.outcome).collect(),
            ids: None,
            extras,
        };
        let mut features = ["x0", "x1", "z"].map(|name| FeatureRequest {
            name: name.into(),
            ..Default::default()
        });
        features[1].boundaries = Some(vec![-0.0, 2.5, 3.0, 7.0, 50.0]);
        let request = ContractRequest {
            features: features.into(),
            control: "control".into(),
            max_bins: 6,
            ..Default::default()
        };
        let mut profile = Profile::new(3);
        profile.add(&request, &rows, &|_| String::new());
        profile.settle();
        let Ok(Conclusion::Contract(contract)) = profile.conclude(&request) else {
            panic!("no contract")
        };
        let mut scattered = vec![Vec::new(); blocks];
        let mut sums = LabelStatsAccumulator::new(contract.arms.len());
        block::scatter(Kernel::fastest(), &contract, &layout, &rows, &mut scattered).unwrap();
        let gather = |records: &Vec<u8>| {
            let gathered = block::gather(
                &layout,
                &[records],
                HoldoutDraw {
                    has_id: false,
                    seed: 0,
                    shares: 0.0..0.0,
                },
            );
            let block = Block::new(gathered.training.into(), layout.clone());
            sums.merge(&LabelStatsAccumulator::of(
                &block,
                &Labels::given(&block),
                contract.arms.len(),
                f64::MAX,
            ));
            block
        };
        let blocks = scattered.iter().map(gather).collect();
        let prices = FlatPrices {
            signed_value: 1.0,
            costs: COSTS.into(),
        };
        Self {
            label_stats: sums.conclude(LabelStage::Given).unwrap(),
            contract,
            prices,
            blocks,
        }
    }

    pub fn finder<'a>(&'a self, learner: &'a Learner) -> SplitFinder<'a> {
        SplitFinder {
            contract: &self.contract,
            learner,
            label_stats: &self.label_stats,
            prices: &self.prices,
        }
    }

    /// The merged histogram of the rows whose bins `pick` accepts.
    pub fn histogram(&self, feature: usize, pick: impl Fn(&[u8]) -> bool) -> Histogram {
        let mut histogram = Histogram::empty(&self.contract, feature);
        for block in &self.blocks {
            let rows: Vec<u32> = (0..)
                .zip(block.bins().chunks(3))
                .filter(|(_, bins)| pick(bins))
                .map(|(row, _)| row)
                .collect();
            let labels = Labels::given(block).quantize(block, &self.label_stats.quantizer);
            let mut shards = [Vec::new()];
            let mut counts = NodeCounts::new(&self.contract, &[feature], self.contract.arms.len(), |arm| arm);
            RowSample::new(block, &labels, &rows).count(0, &mut counts);
            counts.write(std::slice::from_ref(&(0..3)), &mut shards);
            let mut reader = HistogramReader::new(&shards[0]);
            reader.next_node().unwrap();
            reader.add_to(&mut histogram).unwrap();
        }
        histogram
    }

    /// A split as a test of raw values.
    pub fn test(&self, split: Split) -> RawTest {
        let index = usize::from(split.feature);
        let missing_left = split.missing == Side::Left;
        let feature = &self.contract.features[index];
        if feature.is_category() {
            by_category(split.categories(feature).into_iter().cloned().collect(), missing_left)
        } else {
            by_number(index, split.threshold(feature).unwrap_or(f32::INFINITY), missing_left)
        }
    }

    /// Every way to divide rows on a feature: at each boundary, or by each subset of the categories.
    pub fn tests(&self, feature: usize) -> Vec<RawTest> {
        let with_missing = |left: bool| -> Vec<RawTest> {
            match &self.contract.features[feature].binning {
                Binning::Number { boundaries, .. } => boundaries
                    .iter()
                    .chain([&f32::INFINITY])
                    .map(|&limit| by_number(feature, limit, left))
                    .collect(),
                _ => {
                    let subset = |mask: u8| {
                        (0..5)
                            .filter(|bit| mask >> bit & 1 == 1)
                            .map(|bit| CATEGORIES[bit].into())
                            .collect()
                    };
                    (0..32).map(|mask| by_category(subset(mask), left)).collect()
                }
            }
        };
        [false, true].into_iter().flat_map(with_missing).collect()
    }
}

/// Whether a row goes left.
pub type RawTest = Box<dyn Fn(&RawRow) -> bool>;

fn by_number(feature: usize, threshold: f32, missing_left: bool) -> RawTest {
    Box::new(move |row| {
        if row.numbers[feature].is_nan() {
            missing_left
        } else {
            row.numbers[feature] <= threshold
        }
    })
}

pub fn by_category(left: Vec<String>, missing_left: bool) -> RawTest {
    Box::new(move |row| {
        row.category
            .map_or(missing_left, |category| left.iter().any(|name| name == category))
    })
}

pub fn count(rows: &[RawRow], arm: usize) -> u64 {
    rows.iter().filter(|row| row.arm == arm).count() as u64
}

pub fn weight(rows: &[RawRow], arm: usize) -> f64 {
    rows.iter().filter(|row| row.arm == arm).map(|row| row.weight).sum()
}

pub fn mean(rows: &[RawRow], arm: usize) -> f64 {
    rows.iter()
        .filter(|row| row.arm == arm)
        .map(|row| row.weight * row.outcome)
        .sum::<f64>()
        / weight(rows, arm)
}

/// The arms with enough rows to be split.
pub fn active(learner: &Learner, rows: &[RawRow]) -> Vec<usize> {
    (0..4)
        .filter(|&arm| count(rows, arm) >= 2 * learner.min_arm_rows)
        .collect()
}

/// The two sides of a test, if each has enough rows, and enough of each of `arms`.
pub fn divide(learner: &Learner, arms: &[usize], rows: &[RawRow], test: &RawTest) -> Option<[Vec<RawRow>; 2]> {
    let sides: [Vec<RawRow>; 2] = rows.iter().partition::<Vec<RawRow>, _>(|row| test(row)).into();
    let valid = |side: &Vec<RawRow>| {
        side.len() as u64 >= learner.min_leaf_rows && arms.iter().all(|&arm| count(side, arm) >= learner.min_arm_rows)
    };
    sides.iter().all(valid).then_some(sides)
}

/// A function from some of `all` rows to their doubly robust net value under the best of `arms`, row by row.
pub fn best_value(all: &[RawRow], arms: &[usize]) -> impl Fn(&[RawRow]) -> f64 {
    let total: f64 = all.iter().map(|row| row.weight).sum();
    let means: Vec<f64> = (0..ARMS.len()).map(|arm| mean(all, arm)).collect();
    let shares: Vec<f64> = (0..ARMS.len()).map(|arm| weight(all, arm) / total).collect();
    let arms = arms.to_vec();
    move |rows| {
        let value = |&arm: &usize| {
            let mean = means[arm];
            let robust = |row: &RawRow| {
                if row.arm == arm {
                    mean + (row.outcome - mean) / shares[arm]
                } else {
                    mean
                }
            };
            rows.iter()
                .map(|row| row.weight * (robust(row) - COSTS[arm]))
                .sum::<f64>()
                / total
        };
        arms.iter().map(value).fold(f64::MIN, f64::max)
    }
}
