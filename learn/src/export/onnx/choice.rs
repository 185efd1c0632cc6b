//! From each arm's score to the action, by the order and the prices of a [`ClosedForm`].

use super::graph::{OnnxGraph, Tensor};
use super::proto::{AttributeProto, ElementType, TensorProto};
use crate::data::arms::ArmId;
use crate::decision::Amount;
use crate::decision::choice::ClosedForm;
use crate::decision::terms::{Term, TermKind};
use crate::policy::Policy;

/// The inputs that hold the limits' prices. That of a capacity ends in its arm's name.
pub const BUDGET_INPUT: &str = "decision.budget";
pub const CAPACITY_INPUT: &str = "decision.capacity.";

pub(super) struct ChoiceWriter<'a> {
    pub graph: &'a OnnxGraph,
    pub policy: &'a Policy,
    pub terms: &'a [Term],
    /// For each of the terms, doubles.
    pub term_values: &'a [Tensor],
    /// Doubles of `[rows, arms]`.
    pub scores: Tensor,
}

impl ChoiceWriter<'_> {
    fn term(&self, sql: &str, kind: TermKind) -> &str {
        let place = self.terms.iter().position(|term| term.is(sql, kind));
        &self.term_values[place.unwrap_or_default()]
    }

    fn amount(&self, amount: &Amount) -> Tensor {
        match amount {
            Amount::Fixed(amount) => self.graph.double(*amount),
            Amount::Sql(sql) => self.term(sql, TermKind::Amount).into(),
        }
    }

    fn score(&self, arm: ArmId) -> Tensor {
        self.graph.column_at(&self.scores, arm.index(), &[1])
    }

    fn spend(&self, arm: ArmId) -> Tensor {
        let graph = self.graph;
        let decision = self.policy.decision();
        let cost = self.amount(&decision.costs[arm.index()]);
        let Some(per_outcome) = decision.costs_per_outcome.get(&arm) else {
            return cost;
        };
        let paid_outcome = graph.apply("Max", &[&self.score(arm), &graph.double(0.0)]);
        let for_outcome = graph.apply("Mul", &[&self.amount(per_outcome), &paid_outcome]);
        graph.apply("Add", &[&cost, &for_outcome])
    }

    /// The input for a limit's price, as a double, if it has a price.
    fn price(&self, input: &str, price: f64) -> Option<Tensor> {
        let graph = self.graph;
        (price > 0.0).then(|| graph.cast(&graph.optional_input(input, price as f32), ElementType::Double))
    }

    /// Each arm's net value over control, less what it takes of the limits at their prices.
    fn merits(&self, choice: &ClosedForm) -> Vec<Tensor> {
        let graph = self.graph;
        let decision = self.policy.decision();
        let contract = self.policy.contract();
        let sign = graph.double(decision.goal.sign());
        let value = graph.apply("Mul", &[&sign, &self.amount(&decision.outcome_value)]);
        let control_score = self.score(contract.control);
        let control_spend = self.spend(contract.control);
        let budget_price = self.price(BUDGET_INPUT, choice.prices.budget);

        let mut merits = Vec::new();
        for &arm in &choice.arms {
            let spend = self.spend(arm);
            let effect = graph.apply("Sub", &[&self.score(arm), &control_score]);
            let extra_spend = graph.apply("Sub", &[&spend, &control_spend]);
            let mut merit = graph.apply("Sub", &[&graph.apply("Mul", &[&value, &effect]), &extra_spend]);
            if let Some(price) = &budget_price {
                merit = graph.apply("Sub", &[&merit, &graph.apply("Mul", &[price, &spend])]);
            }
            let input = format!("{CAPACITY_INPUT}{}", contract.arms[arm.index()]);
            if let Some(price) = self.price(&input, choice.prices.capacities[arm.index()]) {
                merit = graph.apply("Sub", &[&merit, &price]);
            }
            merits.push(merit);
        }
        merits
    }

    /// Strings of `[rows]`.
    pub fn action(&self, choice: &ClosedForm) -> Tensor {
        let graph = self.graph;
        let decision = self.policy.decision();
        let contract = self.policy.contract();
        let (arms, merits) = match decision.only_arm {
            Some(arm) => {
                // The first of equals is taken.
                let zeros = graph.apply("Mul", &[&self.score(arm), &graph.double(0.0)]);
                (vec![arm, contract.control], vec![zeros; 2])
            }
            None => (choice.arms.clone(), self.merits(choice)),
        };

        let mut open_merits = Vec::new();
        for (arm, merit) in arms.iter().zip(&merits) {
            let mut is_open = graph.is_present(merit);
            if let Some(condition) = decision.eligible.get(arm) {
                let holds = graph.holds(self.term(condition, TermKind::Condition));
                is_open = graph.apply("And", &[&is_open, &holds]);
            }
            // Where an amount is NULL, so that no arm has a merit, the row gets control.
            let closed = if *arm == contract.control {
                f64::MIN
            } else {
                f64::NEG_INFINITY
            };
            open_merits.push(graph.apply("Where", &[&is_open, merit, &graph.double(closed)]));
        }

        let along_rows = vec![AttributeProto::of_int("axis", 1), AttributeProto::of_int("keepdims", 0)];
        let best = graph.node("", "ArgMax", &[&graph.concat(&open_merits)], along_rows);
        let names = graph.constant(TensorProto {
            string_data: arms.iter().map(|arm| contract.arms[arm.index()].clone()).collect(),
            ..TensorProto::shaped(ElementType::String, &[arms.len()])
        });
        graph.apply("Gather", &[&names, &best])
    }
}
