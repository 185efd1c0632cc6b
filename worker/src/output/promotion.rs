//! What a gate says of a run, and what a result records so that a later one can be compared with it.

use std::collections::BTreeMap;

use policyjob_learn::data::block::HoldoutDraw;
use policyjob_learn::data::contract::identifier;
use policyjob_learn::decision::terms::{Term, TermKind};
use policyjob_learn::phrase::quote;
use policyjob_protocol::failure::Result;
use policyjob_protocol::job::{Holdout, Train};
use serde::{Deserialize, Serialize};

use crate::input::plan::Plan;
use crate::input::terms;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Promotion {
    pub reason: PromotionReason,
    pub message: String,
}

impl Promotion {
    pub fn is_granted(&self) -> bool {
        self.reason == PromotionReason::Promoted
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr)]
pub enum PromotionReason {
    Promoted,
    NotWanted,
    TooFewRows,
    OtherVerdict,
    WorseThanLatest,
    NoOutcomes,
    LatestMoved,
}

impl PromotionReason {
    pub(crate) fn saying(self, message: impl Into<String>) -> Promotion {
        Promotion {
            reason: self,
            message: message.into(),
        }
    }
}

/// How a training set rows apart, in terms that hold for other rows too. `derive` has what the id or condition needs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum HoldoutRule {
    Units {
        id: String,
        derive: BTreeMap<String, String>,
        seed: u64,
        share: f64,
    },
    Rows {
        condition: String,
        derive: BTreeMap<String, String>,
    },
}

impl HoldoutRule {
    /// How a training sets rows apart, if a later one could tell which they were.
    pub fn of(train: &Train) -> Result<Option<Self>> {
        let derived = Plan::logical("train.input", &train.input, &BTreeMap::new())?.written_out();
        let derive_for = |sql: &str| -> Result<BTreeMap<String, String>> {
            let term = Term::new(Holdout::CONDITION.into(), sql, TermKind::Condition);
            Ok(terms::derived_columns(&[term], &derived)?)
        };
        Ok(match (&train.holdout, &train.id) {
            (&Holdout::Share(share), Some(id)) => Some(Self::Units {
                id: id.clone(),
                derive: derive_for(&identifier(id))?,
                seed: train.learner.seed,
                share,
            }),
            (Holdout::Where(condition), _) => Some(Self::Rows {
                condition: condition.clone(),
                derive: derive_for(condition)?,
            }),
            _ => None,
        })
    }

    /// Whether the rows that both hold out can be told.
    pub fn is_comparable(&self, other: &Self) -> bool {
        match (self, other) {
            (
                Self::Units { id, derive, .. },
                Self::Units {
                    id: other_id,
                    derive: other_derive,
                    ..
                },
            ) => id == other_id && derive == other_derive,
            _ => self == other,
        }
    }

    pub fn draw(&self) -> Option<HoldoutDraw> {
        let &Self::Units { seed, share, .. } = self else {
            return None;
        };
        Some(HoldoutDraw {
            has_id: true,
            seed,
            shares: 0.0..share,
        })
    }

    pub fn describe(&self) -> String {
        let (rows, derive) = match self {
            Self::Units { id, derive, .. } => (format!("units by the id {}", quote(id)), derive),
            Self::Rows { condition, derive } => (format!("the rows where {}", quote(condition)), derive),
        };
        let definitions = derive
            .iter()
            .map(|(name, sql)| format!(", with {name} as {}", quote(sql)));
        rows + &definitions.collect::<String>()
    }
}
