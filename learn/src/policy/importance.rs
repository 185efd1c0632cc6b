//! What a policy rests on: each feature's share of its effects, and its first split.

use super::Policy;
use super::model::FeatureTable;
use crate::tree::split::{Cut, Side, Split};
use crate::tree::{Node, Tree};

/// A split, and how good it is.
pub struct ScoredSplit {
    pub split: Split,
    pub score: f64,
}

fn root_split(tree: &Tree) -> Option<ScoredSplit> {
    match tree.0.first()? {
        // The splits of a baseline have no score, and decide nothing.
        Node::Branch(branch) if branch.score > 0.0 => Some(ScoredSplit {
            split: branch.split,
            score: branch.score,
        }),
        _ => None,
    }
}

impl Policy {
    /// Each feature's share of the scores of all splits and tables, highest first. Unused features are left out.
    pub fn importance(&self) -> Vec<(String, f64)> {
        let features = &self.contract().features;
        let mut scores = vec![0.0; features.len()];
        for ensemble in self.model().effects() {
            for branch in ensemble.trees.iter().flat_map(Tree::branches) {
                scores[usize::from(branch.split.feature)] += branch.score;
            }
            for table in &ensemble.tables {
                scores[usize::from(table.feature)] += table.score;
            }
        }
        let total: f64 = scores.iter().sum();
        let used = features.iter().zip(scores).filter(|&(_, score)| score > 0.0);
        let mut shares: Vec<_> = used
            .map(|(feature, score)| (feature.name.clone(), score / total))
            .collect();
        shares.sort_by(|(_, a), (_, b)| b.total_cmp(a));
        shares
    }

    /// The root of the first tree of effects, or with none the best cut of the main table.
    pub fn first_split(&self) -> Option<ScoredSplit> {
        let model = self.model();
        let of_effects = model.effects().find_map(|ensemble| root_split(ensemble.trees.first()?));
        let of_tables = || {
            let tables = model.effects().flat_map(|ensemble| &ensemble.tables);
            self.best_cut(tables.max_by(|a, b| a.score.total_cmp(&b.score))?)
        };
        of_effects.or_else(of_tables)
    }

    /// The cut between whose sides a table's values differ most. Rare categories and missing values go right.
    fn best_cut(&self, table: &FeatureTable) -> Option<ScoredSplit> {
        let feature = &self.contract().features[usize::from(table.feature)];
        let rows = &self.bin_rows()[usize::from(table.feature)];
        let own_bins = feature
            .categories()
            .map_or(rows.len() - 1, |known| known.frequent.len());
        let mut best: Option<(f64, Cut)> = None;
        for values in &table.values {
            let mut order: Vec<u8> = (1..=own_bins).map(|bin| bin as u8).collect();
            if feature.is_category() {
                order.sort_by(|&a, &b| values[usize::from(a)].total_cmp(&values[usize::from(b)]));
            }
            let all_rows: f64 = rows.iter().map(|&rows| rows as f64).sum();
            let mean = values
                .iter()
                .zip(rows)
                .map(|(&value, &rows)| f64::from(value) * rows as f64)
                .sum::<f64>()
                / all_rows;
            let mut left_rows = 0.0;
            let mut left_sum = 0.0;
            for (place, &bin) in order.iter().enumerate() {
                left_rows += rows[usize::from(bin)] as f64;
                left_sum += rows[usize::from(bin)] as f64 * (f64::from(values[usize::from(bin)]) - mean);
                let gain = left_sum * left_sum / (left_rows * (all_rows - left_rows));
                if gain.is_finite() && best.is_none_or(|(best, _)| gain > best) {
                    best = Some((
                        gain,
                        if feature.is_category() {
                            Cut::among(&order[..=place])
                        } else {
                            Cut::UpTo(bin)
                        },
                    ));
                }
            }
        }
        let (_, cut) = best?;
        Some(ScoredSplit {
            split: Split {
                feature: table.feature,
                cut,
                missing: Side::Right,
            },
            score: table.score,
        })
    }
}
