//! A policy as SQL or as an ONNX model, with what a reader must know of it.

use policyjob_learn::Invalid;
use policyjob_learn::decision::supply::ShadowPrices;
use policyjob_learn::export::onnx::{self, BUDGET_INPUT, CAPACITY_INPUT};
use policyjob_learn::export::sql::{self, Dialect};
use policyjob_learn::phrase::{count, quote};
use policyjob_learn::policy::Policy;

use super::record::Record;
use crate::input::expr::read_formula;
use crate::input::terms::written_out;

pub struct Exported<Content> {
    pub content: Content,
    /// What it cannot do that the job did.
    pub caveats: Vec<String>,
}

/// A policy, and the record of the job whose limits it should keep to.
#[derive(Clone, Copy)]
pub struct Exporter<'a> {
    pub policy: &'a Policy,
    pub record: Option<&'a Record>,
}

impl Exporter<'_> {
    /// Of the job's limits, if that had any.
    pub fn prices(self) -> Option<ShadowPrices> {
        let decided = self.record?.summary.decision.as_ref()?;
        decided.prices(&self.policy.contract().arms)
    }

    /// They hold no text of the user's, so they can stand in a comment.
    fn caveats(self, language: &str) -> Vec<String> {
        let mut caveats = Vec::new();
        let Some(record) = self.record else { return caveats };
        let Some(decided) = &record.summary.decision else {
            return caveats;
        };
        if let Some(price) = decided.shadow_price {
            caveats.push(format!(
                "This applies the budget's shadow price of {price}. {language} cannot cap the spend, and leaves out all \
                 rows tied at that price, which in a single tree is a whole leaf."
            ));
        }
        if !decided.capacity_prices.is_empty() {
            caveats.push(format!(
                "This applies the capacities' prices. {language} cannot cap an arm's rows, and leaves out those tied at \
                 its price."
            ));
        }
        if let Some(tied @ 1..) = record.tied_rows {
            caveats.push(format!(
                "Such ties give another arm than the scores do to about {} of the {} scored rows.",
                count(tied),
                count(record.summary.rows.scored)
            ));
        }
        if record.explored {
            caveats.push("This gives the recommended arm, with no control group and no lottery.".into());
        }
        caveats
    }

    pub fn sql(self, dialect: Dialect) -> Result<Exported<String>, Invalid> {
        let caveats = self.caveats("SQL");
        let comments: String = caveats.iter().map(|caveat| format!("/* {caveat} */\n")).collect();
        let expression = sql::expression(
            &written_out(self.policy)?,
            self.prices().as_ref(),
            dialect,
            &read_formula,
        )?;
        Ok(Exported {
            content: comments + &expression,
            caveats,
        })
    }

    pub fn onnx(self) -> Result<Exported<Vec<u8>>, Invalid> {
        let prices = self.prices();
        let model = onnx::model(self.policy, prices.as_ref(), &read_formula)?;
        let mut caveats = model.computed_inputs;
        caveats.extend(self.caveats("ONNX"));
        if let Some(ShadowPrices { budget, capacities }) = prices {
            let of_arms = self.policy.contract().arms.iter();
            let of_arms = of_arms.map(|arm| format!("{CAPACITY_INPUT}{arm}")).zip(capacities);
            let inputs = [(BUDGET_INPUT.into(), budget)].into_iter().chain(of_arms);
            for (input, _) in inputs.filter(|(_, price)| *price > 0.0) {
                caveats.push(format!("The optional input {} sets another price.", quote(&input)));
            }
        }
        Ok(Exported {
            content: model.bytes,
            caveats,
        })
    }
}
