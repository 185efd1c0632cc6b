//! The `decision` part of a PolicyJob.

use std::borrow::Cow;
use std::collections::BTreeMap;

use policyjob_learn::decision::Fallback;
use policyjob_learn::limits;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

/// The longest SQL of a term, as of a `where`.
const MAX_SQL_CHARS: usize = 100_000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!has(self.fallback) || self.fallback == 'Never' || !(has(self.budget) || has(self.capacity))",
    "message": "fallback gives one arm to every row, which a budget or a capacity would not allow; remove one of them",
}]))]
pub struct DecisionSpec {
    /// Money per unit of outcome: a number, or SQL over the row. Default: 1.
    #[schemars(extend("exclusiveMinimum" = true))]
    pub(crate) outcome_value: Option<AmountSpec>,
    /// Money per row that is given an arm, by arm: a number, or SQL over the row. Default: 0.
    pub costs: Option<BTreeMap<String, AmountSpec>>,
    /// Money per unit of outcome under an arm, such as a coupon that is redeemed: a number, or SQL over the row. Default: 0.
    pub(crate) costs_per_outcome: Option<BTreeMap<String, AmountSpec>>,
    /// The SQL condition that a row must meet to get an arm, by arm. Control is always open.
    pub eligible: Option<BTreeMap<String, ConditionSpec>>,
    /// The most scored rows that get an arm, by arm. It is never inherited. Default: no limit.
    pub capacity: Option<BTreeMap<String, Capacity>>,
    /// The most to spend, in expectation, over all scored rows, or else all evaluated ones. It is never inherited. Default: no limit.
    #[schemars(range(min = 0, max = 1e18))]
    pub budget: Option<f64>,
    /// A control group and a lottery among the scored rows, so that they make the next experiment. It is never inherited.
    pub explore: Option<ExploreSpec>,
    /// With BestArm, the saved policy gives every eligible row the best single arm, unless the verdict is Personalize.
    /// Default: Never.
    pub fallback: Option<Fallback>,
}

/// A number or SQL. No schema can say just that, so it has no type there, and planning refuses anything else.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum AmountSpec {
    Number(f64),
    Other(serde_json::Value),
}

impl JsonSchema for AmountSpec {
    fn schema_name() -> Cow<'static, str> {
        "Amount".into()
    }

    fn inline_schema() -> bool {
        true
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "x-kubernetes-preserve-unknown-fields": true,
            "minimum": 0,
            "maximum": limits::AMOUNT,
            "minLength": 1,
            "maxLength": MAX_SQL_CHARS,
        })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("minLength" = 1, "maxLength" = MAX_SQL_CHARS))]
pub struct ConditionSpec(pub String);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("minimum" = 0, "maximum" = 1e15))]
pub struct Capacity(pub i64);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!has(self.control) || !has(self.uniform) || double(self.control) + double(self.uniform) <= 1.000000001",
    "message": "control and uniform are shares of all units, and must add up to at most 1",
}]))]
pub struct ExploreSpec {
    /// The share of the units that is kept in control. Default: 0.
    #[schemars(range(min = 0, max = 1))]
    pub control: Option<f64>,
    /// The share of the units that gets one of its open arms by lot. Default: 0.
    #[schemars(range(min = 0, max = 1))]
    pub uniform: Option<f64>,
    /// The column whose value names a unit. Default: the policy's id.
    pub unit: Option<String>,
    /// Decides the control group. Keep it, and the group stays the same. Default: 0.
    #[schemars(range(max = 4_294_967_295u32))]
    pub(crate) control_seed: Option<u32>,
    /// Decides the lottery. Default: 0.
    #[schemars(range(max = 4_294_967_295u32))]
    pub seed: Option<u32>,
}
