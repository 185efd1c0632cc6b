//! A policy as a few rules that a person can read: its own tree if it has one, and else a small tree that imitates it.

use serde::{Deserialize, Serialize};

use crate::data::arms::ArmId;
use crate::data::block::Block;
use crate::data::contract::{Binning, Feature, MISSING};
use crate::decision::choice::{Allocation, ArmChooser, choose_for_block};
use crate::decision::menu::Menu;
use crate::decision::{FlatPrices, RowIdentity};
use crate::histogram::{BinStats, Histogram};
use crate::labels::stats::LabelStats;
use crate::numeric::kernel::Kernel;
use crate::phrase::{list, quote};
use crate::policy::Policy;
use crate::tree::Node;
use crate::tree::learner::{Learner, LearnerKind};
use crate::tree::split::{Side, Split};
use crate::tree::splitting::{SplitEvaluator, SplitFinder, rows};

/// Levels of splits in a surrogate.
const SURROGATE_DEPTH: u32 = 3;
/// A leaf of a surrogate holds at least one in this many of the sampled rows.
const MOST_LEAVES: u64 = 50;
/// A split must raise the purity by more than rounding could.
const MIN_PURITY_GAIN: f64 = 1e-6;
/// Under limits ties go by lot, so it must also explain more rows than the luckiest split of a lottery would.
const MIN_PURITY_GAIN_UNDER_LIMITS: f64 = 12.0;
/// The most nodes of a policy's own tree that are shown.
const MAX_OWN_NODES: usize = 255;
/// The most rows in the sample, and the most rows times features.
const MAX_SAMPLE_ROWS: f64 = 10_000.0;
const MAX_SAMPLE_CELLS: f64 = 4e6;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SurrogateTree {
    /// The share of the sampled rows to which the rules give the policy's arm.
    pub agreement: f64,
    /// Each rule holds within the last one before it that is less deep.
    pub rules: Vec<Rule>,
    /// The split of the first rule.
    #[serde(skip)]
    pub root: Option<Split>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rule {
    pub depth: u32,
    pub condition: String,
    /// Of the sampled rows.
    pub share: f64,
    /// None if further rules divide these rows.
    pub action: Option<String>,
    /// Under limits, the share of these rows that get the action, unless all do.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub served: Option<f64>,
}

/// How many rows a surrogate tree is made from.
pub fn sample_rows(features: usize) -> f64 {
    (MAX_SAMPLE_CELLS / features as f64).min(MAX_SAMPLE_ROWS)
}

/// A sample of a policy's training rows, in any order.
pub struct TrainingSample<'a> {
    pub policy: &'a Policy,
    pub label_stats: &'a LabelStats,
    pub kernel: Kernel,
    pub block: &'a Block,
    pub menu: Menu<'a>,
}

impl TrainingSample<'_> {
    /// By arm.
    pub(super) fn scores(&self) -> Vec<Vec<f32>> {
        self.policy.scorer().score(self.kernel, self.block.columns())
    }
}

/// A policy's rules, within the limits if their `allocation` is given.
pub fn fit(sample: &TrainingSample, allocation: Option<&Allocation>) -> Option<SurrogateTree> {
    let TrainingSample {
        policy, block, menu, ..
    } = sample;
    let rows: Vec<usize> = (0..block.len()).collect();
    if rows.is_empty() {
        return None;
    }

    let policy_arms = choose_for_block(block, menu, &sample.scores(), allocation);
    let own_tree = match policy.plain_trees() {
        Some([tree]) if tree.0.len() <= MAX_OWN_NODES => Some(&tree.0[..]),
        _ => None,
    };
    let learner = Learner {
        min_leaf_rows: (rows.len() as u64 / MOST_LEAVES).max(1),
        ..Learner::new(LearnerKind::Tree)
    };
    let builder = RuleBuilder {
        finder: SplitFinder {
            contract: policy.contract(),
            learner: &learner,
            label_stats: sample.label_stats,
            prices: &FlatPrices::neutral(policy.contract().arms.len()),
        },
        menu,
        allocation,
        own_tree,
        sample: block,
        policy_arms,
    };

    let root = match policy.decision().only_arm {
        Some(arm) => builder.leaf(arm, &rows),
        None => builder.subtree(0, 0, &rows),
    };
    let rules = match root.arm {
        None => root.rules,
        Some(arm) => vec![Rule {
            depth: 0,
            condition: "everyone".into(),
            share: 1.0,
            action: Some(builder.arm_name(arm)),
            served: builder.served(arm, &rows),
        }],
    };
    Some(SurrogateTree {
        agreement: root.agreeing_rows as f64 / rows.len() as f64,
        rules,
        root: root.split,
    })
}

/// What the rules say below one node.
struct Subtree {
    /// The arm that all of its rows get, if there is one. Then it needs no rules.
    arm: Option<ArmId>,
    split: Option<Split>,
    rules: Vec<Rule>,
    /// The rows that get the policy's arm.
    agreeing_rows: usize,
}

/// What becomes of one node's rows.
enum RuleNode {
    Leaf(ArmId),
    /// `left` is the left child in the policy's own tree, and means nothing in a surrogate.
    Branch {
        split: Split,
        left: usize,
    },
}

struct RuleBuilder<'a> {
    finder: SplitFinder<'a>,
    menu: &'a Menu<'a>,
    allocation: Option<&'a Allocation>,
    /// The policy's own tree, if the rules follow it.
    own_tree: Option<&'a [Node]>,
    sample: &'a Block,
    /// The arm that the policy gives to each sampled row.
    policy_arms: Vec<ArmId>,
}

impl RuleBuilder<'_> {
    fn arm_name(&self, arm: ArmId) -> String {
        self.finder.contract.arms[arm.index()].clone()
    }

    fn count_given(&self, arm: ArmId, rows: &[usize]) -> usize {
        rows.iter().filter(|&&row| self.policy_arms[row] == arm).count()
    }

    /// Under limits, the share of some rows that get an arm, unless all do.
    fn served(&self, arm: ArmId, rows: &[usize]) -> Option<f64> {
        let given = self.count_given(arm, rows);
        (self.allocation.is_some() && given < rows.len()).then(|| given as f64 / rows.len() as f64)
    }

    fn subtree(&self, node: usize, depth: u32, rows: &[usize]) -> Subtree {
        let node = match self.own_tree {
            Some(nodes) => self.follow(&nodes[node], rows),
            None => self.fit_node(depth, rows),
        };
        match node {
            RuleNode::Leaf(arm) => self.leaf(arm, rows),
            RuleNode::Branch { split, left } => self.branch(split, left, depth, rows),
        }
    }

    fn leaf(&self, arm: ArmId, rows: &[usize]) -> Subtree {
        Subtree {
            arm: Some(arm),
            split: None,
            rules: Vec::new(),
            agreeing_rows: self.count_given(arm, rows),
        }
    }

    fn branch(&self, split: Split, left_node: usize, depth: u32, rows: &[usize]) -> Subtree {
        let feature = &self.finder.contract.features[usize::from(split.feature)];
        let bins = self.sample.columns().column(split.feature.into());
        let (left_rows, right_rows): (Vec<usize>, Vec<usize>) =
            rows.iter().partition(|&&row| split.goes_left(bins[row]));
        let left = self.subtree(left_node, depth + 1, &left_rows);
        let right = self.subtree(left_node + 1, depth + 1, &right_rows);
        if let Some(arm) = left.arm
            && right.arm == Some(arm)
            && (self.own_tree.is_none() || self.served(arm, rows).is_none())
        {
            return self.leaf(arm, rows);
        }

        let agreeing_rows = left.agreeing_rows + right.agreeing_rows;
        // Missing values are mentioned only if some row has one.
        let missing_side = bins.contains(&MISSING).then_some(split.missing);
        let mut rules = Vec::new();
        for (side, child, child_rows) in [(Side::Left, left, left_rows), (Side::Right, right, right_rows)] {
            rules.push(Rule {
                depth,
                condition: condition(split, feature, side, missing_side),
                share: child_rows.len() as f64 / self.sample.len() as f64,
                action: child.arm.map(|arm| self.arm_name(arm)),
                served: child.arm.and_then(|arm| self.served(arm, &child_rows)),
            });
            rules.extend(child.rules);
        }
        Subtree {
            arm: None,
            split: Some(split),
            rules,
            agreeing_rows,
        }
    }

    fn commonest_arm(&self, rows: &[usize]) -> Option<ArmId> {
        let arms = (0..self.finder.contract.arms.len() as u8).map(ArmId);
        arms.max_by_key(|&arm| self.count_given(arm, rows))
            .filter(|_| !rows.is_empty())
    }

    /// Under limits, the commonest treatment. A leaf that they serve in part is not one that gets control.
    fn rationed_arm(&self, rows: &[usize]) -> Option<ArmId> {
        self.allocation?;
        let treatments = self.menu.decision.treatments(self.finder.contract.control);
        treatments
            .filter(|&arm| self.count_given(arm, rows) > 0)
            .max_by_key(|&arm| self.count_given(arm, rows))
    }

    /// The arm of a leaf that no sampled row reaches. If it would depend on the row, it is control.
    fn arm_by_scores(&self, scores: &[f32]) -> ArmId {
        if self.menu.decision.flat().is_none() {
            return self.finder.contract.control;
        }
        let scores: Vec<Vec<f32>> = scores.iter().map(|&score| vec![score]).collect();
        let mut chooser = ArmChooser::new(self.allocation);
        chooser.choose(self.menu.row(&scores, 0), RowIdentity::default).arm
    }

    fn follow(&self, node: &Node, rows: &[usize]) -> RuleNode {
        match node {
            Node::Leaf(scores) => {
                let arm = self.rationed_arm(rows).or_else(|| self.commonest_arm(rows));
                RuleNode::Leaf(arm.unwrap_or_else(|| self.arm_by_scores(scores)))
            }
            Node::Branch(branch) => RuleNode::Branch {
                split: branch.split,
                left: branch.left as usize,
            },
        }
    }

    fn fit_node(&self, depth: u32, rows: &[usize]) -> RuleNode {
        let commonest = self.commonest_arm(rows).unwrap_or(self.finder.contract.control);
        let is_mixed = self.count_given(commonest, rows) < rows.len();
        if depth < SURROGATE_DEPTH
            && is_mixed
            && let Some(split) = self.purest_split(rows)
        {
            return RuleNode::Branch { split, left: 0 };
        }
        RuleNode::Leaf(commonest)
    }

    fn purest_split(&self, rows: &[usize]) -> Option<Split> {
        let contract = self.finder.contract;
        let arms = contract.arms.len();
        let least_gain = match self.allocation {
            Some(_) => MIN_PURITY_GAIN_UNDER_LIMITS,
            None => MIN_PURITY_GAIN,
        };
        let mut best = None;
        for (index, feature) in contract.features.iter().enumerate() {
            let bins = self.sample.columns().column(index);
            let mut cells = vec![BinStats::default(); feature.bins() * arms];
            for &row in rows {
                cells[usize::from(bins[row]) * arms + self.policy_arms[row].index()].rows += 1;
            }

            let histogram = Histogram::new(arms, cells);
            let totals = histogram.totals(|_| true);
            self.finder
                .scan(&mut GiniEvaluator { totals, least_gain }, index, &histogram, &mut best);
        }
        best.map(|best| best.split)
    }
}

/// Scores a split by how pure it makes its sides. A histogram's arms stand for the arms that the policy gives.
struct GiniEvaluator {
    totals: Vec<BinStats>,
    least_gain: f64,
}

/// The rows, times one less their Gini impurity.
fn purity(rows_by_arm: impl Iterator<Item = u64> + Clone) -> f64 {
    let squares: f64 = rows_by_arm.clone().map(|rows| (rows * rows) as f64).sum();
    squares / rows_by_arm.sum::<u64>() as f64
}

impl SplitEvaluator for GiniEvaluator {
    fn score(&mut self, left: &[BinStats]) -> Option<f64> {
        let all = self.totals.iter().map(|cell| cell.rows);
        let left = left.iter().map(|cell| cell.rows);
        let right = all.clone().zip(left.clone()).map(|(all, left)| all - left);
        Some(purity(left) + purity(right) - purity(all) - self.least_gain)
    }

    fn orders(&self) -> usize {
        self.totals.len()
    }

    fn rank(&self, order: usize, cells: &[BinStats]) -> f64 {
        cells[order].rows as f64 / rows(cells) as f64
    }
}

/// One side of a split in words. Missing values are mentioned if it is `missing_side`.
fn condition(split: Split, feature: &Feature, side: Side, missing_side: Option<Side>) -> String {
    let name = &feature.name;
    let is_left = side == Side::Left;
    let present = if let Some(threshold) = split.threshold(feature) {
        let operator = if is_left { "<=" } else { ">" };
        format!("{name} {operator} {}", feature.spell(threshold))
    } else if let Some(categories) = categories_on(side, split, feature) {
        format!("{name} is {categories}")
    } else {
        return format!("{name} is {}", if is_left { "present" } else { "missing" });
    };

    if missing_side == Some(side) {
        format!("{present}, or missing")
    } else {
        present
    }
}

/// A list of the categories on one side, if the split divides categories.
fn categories_on(side: Side, split: Split, feature: &Feature) -> Option<String> {
    let Binning::Category { categories, rare } = &feature.binning else {
        return None;
    };
    let on_left = split.categories(feature);
    if on_left.len() >= categories.len() + rare.len() {
        return None;
    }
    let all = categories.iter().chain(rare);
    let on_side = all.filter(|category| on_left.contains(category) == (side == Side::Left));
    Some(list(on_side.map(|category| quote(category))))
}
