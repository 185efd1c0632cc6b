//! The best arm to give to every row that is eligible for it. It is picked on the training rows.

use super::surrogate::TrainingSample;
use crate::data::arms::ArmId;
use crate::decision::supply::Supply;
use crate::labels::Labels;
use crate::numeric::exact_sum::ExactSum;
use crate::policy::Policy;

/// By arm, a number that is higher for one that is worth more.
///
/// With flat prices it follows from the arms' means. Otherwise it depends on who responds, which the model must say.
pub fn merits(sample: &TrainingSample) -> Vec<f64> {
    let decision = sample.policy.decision();
    if let Some(prices) = decision.flat() {
        let means = sample.label_stats.means.iter().enumerate();
        return means.map(|(arm, &mean)| prices.net(arm, mean)).collect();
    }

    let scores = sample.scores();
    let labels = Labels::given(sample.block);
    let gain = |arm: ArmId| {
        let mut total = ExactSum::default();
        for row in 0..sample.block.len() {
            let menu = sample.menu.row(&scores, row);
            total.add(labels.weight(row) * menu.offer(menu.or_control(arm)).gain);
        }
        total.value()
    };
    decision.arms().map(gain).collect()
}

/// The arm of the highest merit, among those that any limits would give to every eligible row. Of equals it is the first.
pub fn best(policy: &Policy, merits: &[f64], supply: Option<&Supply>) -> ArmId {
    let control = policy.contract().control;
    let allowed = policy.decision().allowed_arms(control);
    allowed
        .filter(|arm| supply.is_none_or(|supply| !supply.beyond_reach[arm.index()]))
        .min_by(|a, b| merits[b.index()].total_cmp(&merits[a.index()]))
        .unwrap_or(control)
}
