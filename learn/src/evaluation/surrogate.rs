//! A policy as a few rules that a person can read: its own tree if it has one, and else a small tree that imitates it.

use serde::{Deserialize, Serialize};

use crate::data::arms::ArmId;
use crate::data::block::Block;
use crate::data::contract::{Binning, Contract, Feature, MISSING};
use crate::histogram::{BinStats, Histogram};
use crate::labels::stats::LabelStats;
use crate::numeric::kernel::Kernel;
use crate::phrase::{list, quote};
use crate::policy::Policy;
use crate::tree::Node;
use crate::tree::learner::{Learner, LearnerKind};
use crate::tree::split::{Side, Split};
use crate::tree::splitting::{SplitEvaluator, SplitFinder, rows};

/// Levels of an imitation, and the most nodes of a policy's own tree that are shown.
const DEPTH: u32 = 3;
const OWN_NODES: usize = 255;

/// How many rows an outline is drawn from.
pub fn sample_rows(features: usize) -> f64 {
    (4e6 / features as f64).min(10_000.0)
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SurrogateTree {
    /// The share of the sampled rows to which the rules give the policy's arm.
    pub agreement: f64,
    /// Each rule holds within the last one before it that is less deep.
    pub rules: Vec<Rule>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rule {
    pub depth: u32,
    pub condition: String,
    /// Of the sampled rows.
    pub share: f64,
    /// None if further rules divide these rows.
    pub action: Option<String>,
}

/// One side of a split in words. Missing values are mentioned only if some row has one.
fn condition(split: Split, feature: &Feature, side: Side, any_missing: bool) -> String {
    let (name, left) = (&feature.name, side == Side::Left);
    let present = match (&feature.binning, split.threshold(feature)) {
        (_, Some(threshold)) => format!("{name} {} {}", if left { "<=" } else { ">" }, feature.spell(threshold)),
        (Binning::Category { categories, rare }, _)
            if split.categories(feature).len() < categories.len() + rare.len() =>
        {
            let on_left = split.categories(feature);
            let own = categories
                .iter()
                .chain(rare)
                .filter(|category| on_left.contains(category) == left);
            format!("{name} is {}", list(own.map(|category| quote(category))))
        }
        _ => return format!("{name} is {}", if left { "present" } else { "missing" }),
    };
    if any_missing && split.missing == side {
        format!("{present}, or missing")
    } else {
        present
    }
}

/// Judges a split by how pure it makes the sides' actions (Gini). A histogram's arms stand for the actions.
struct Purity(Vec<BinStats>);

fn purity(actions: impl Iterator<Item = u64> + Clone) -> f64 {
    actions.clone().map(|rows| (rows * rows) as f64).sum::<f64>() / actions.sum::<u64>() as f64
}

impl SplitEvaluator for Purity {
    fn score(&mut self, left: &[BinStats]) -> Option<f64> {
        let (all, left) = (self.0.iter().map(|cell| cell.rows), left.iter().map(|cell| cell.rows));
        Some(purity(left.clone()) + purity(all.clone().zip(left).map(|(all, left)| all - left)) - purity(all) - 1e-6)
    }

    fn orders(&self) -> usize {
        self.0.len()
    }

    fn rank(&self, order: usize, cells: &[BinStats]) -> f64 {
        cells[order].rows as f64 / rows(cells) as f64
    }
}

struct Drawing<'a> {
    finder: SplitFinder<'a>,
    /// The policy's own tree, if the rules follow it.
    own: Option<&'a [Node]>,
    sample: &'a Block,
    actions: &'a [ArmId],
}

/// The rules below a node, or its one action; and the rows that get the policy's arm.
type Subtree = (Result<Vec<Rule>, ArmId>, usize);

impl Drawing<'_> {
    fn imitate(&self, rows: &[usize]) -> Option<Split> {
        let (Contract { features, arms, .. }, mut best) = (self.finder.contract, None);
        for (index, feature) in features.iter().enumerate() {
            let (mut cells, bins) = (
                vec![BinStats::default(); feature.bins() * arms.len()],
                self.sample.columns().column(index),
            );
            rows.iter()
                .for_each(|&row| cells[usize::from(bins[row]) * arms.len() + self.actions[row].index()].rows += 1);
            let histogram = Histogram::new(arms.len(), cells);
            self.finder
                .scan(&mut Purity(histogram.totals(|_| true)), index, &histogram, &mut best);
        }
        best.map(|best| best.split)
    }

    fn draw(&self, node: usize, depth: u32, rows: &[usize]) -> Subtree {
        let SplitFinder { contract, decision, .. } = self.finder;
        let getting = |arm: ArmId| rows.iter().filter(|&&row| self.actions[row] == arm).count();
        let leaf = |arm: ArmId| (Err(arm), getting(arm));
        let (split, left) = match self.own.map(|nodes| &nodes[node]) {
            Some(Node::Leaf(scores)) => return leaf(decision.choose(contract.control, |arm| scores[arm].into()).0),
            Some(Node::Branch(branch)) => (branch.split, branch.left as usize),
            None => {
                let commonest = (0..contract.arms.len() as u8)
                    .map(ArmId)
                    .max_by_key(|&arm| getting(arm))
                    .unwrap_or(contract.control);
                match (depth < DEPTH && getting(commonest) < rows.len())
                    .then(|| self.imitate(rows))
                    .flatten()
                {
                    Some(split) => (split, 0),
                    None => return leaf(commonest),
                }
            }
        };
        let (feature, bins) = (
            &contract.features[usize::from(split.feature)],
            self.sample.columns().column(split.feature.into()),
        );
        let sides: (Vec<usize>, Vec<usize>) = rows.iter().partition(|&&row| split.goes_left(bins[row]));
        let drawn = [
            self.draw(left, depth + 1, &sides.0),
            self.draw(left + 1, depth + 1, &sides.1),
        ];
        if let [(Err(first), _), (Err(second), _)] = drawn
            && first == second
        {
            return leaf(first);
        }
        let (mut rules, agreed) = (Vec::new(), drawn[0].1 + drawn[1].1);
        for ((below, _), (side, own_rows)) in drawn.into_iter().zip([(Side::Left, sides.0), (Side::Right, sides.1)]) {
            rules.push(Rule {
                depth,
                condition: condition(split, feature, side, bins.contains(&MISSING)),
                share: own_rows.len() as f64 / self.sample.len() as f64,
                action: below.as_ref().err().map(|arm| contract.arms[arm.index()].clone()),
            });
            rules.extend(below.unwrap_or_default());
        }
        (Ok(rules), agreed)
    }
}

/// The outline of a policy, before any budget, from a sample of its training rows in any order.
pub fn outline(policy: &Policy, label_stats: &LabelStats, kernel: Kernel, sample: &Block) -> Option<SurrogateTree> {
    let (contract, decision) = (policy.contract(), policy.decision());
    let scores = policy.scorer().score(kernel, sample.columns());
    let rows: Vec<usize> = (0..sample.len()).collect();
    let actions: Vec<ArmId> = rows
        .iter()
        .map(|&row| decision.choose(contract.control, |arm| scores[arm][row].into()).0)
        .collect();
    let own = match policy.trees() {
        [tree] if tree.0.len() <= OWN_NODES => Some(&tree.0[..]),
        _ => None,
    };
    let learner = &Learner {
        min_leaf_rows: (rows.len() as u64 / 50).max(1),
        ..Learner::new(LearnerKind::Tree)
    };
    let drawing = Drawing {
        finder: SplitFinder {
            contract,
            learner,
            label_stats,
            decision,
        },
        own,
        sample,
        actions: &actions,
    };
    let (rules, agreed) = drawing.draw(0, 0, &rows);
    let everyone = |arm: ArmId| {
        vec![Rule {
            depth: 0,
            condition: "everyone".into(),
            share: 1.0,
            action: Some(contract.arms[arm.index()].clone()),
        }]
    };
    (!rows.is_empty()).then(|| SurrogateTree {
        agreement: agreed as f64 / rows.len() as f64,
        rules: rules.unwrap_or_else(everyone),
    })
}
