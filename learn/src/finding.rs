//! Findings: what a result warns of. Jobs name the codes in `failOn`, so each keeps the name that it was released with.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

// A result lists its findings in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum FindingCode {
    MissingOutcomes,
    Attrition,
    PoorOverlap,
    Clusters,
    AfterTreatment,
    Leakage,
    Imbalance,
    ChangingShares,
    Unadjusted,
    SeenRows,
    CountedMeans,
    CountsAsWeights,
    Fallback,
    NoMatch,
    DoubtfulValues,
    IdFeature,
    ExtremeWeights,
    ExtremePropensities,
    SkippedRows,
    Outliers,
    ExtremeOutcomes,
    BlurredOutcomes,
    NoSplit,
    SmallArm,
    NoEvaluation,
    FewUnits,
    FewEvents,
    UnevenWeights,
    PolicyLoses,
    LostVerdict,
    Unpriced,
    OverLimits,
    Overspend,
    RepeatedIds,
    ClosedArm,
    LopsidedLottery,
    Drift,
    UnseenCategories,
    GuessedEncoding,
    DoubtfulSpelling,
}

impl FindingCode {
    /// Whether it says that the estimates may be wrong by more than their intervals allow.
    pub fn is_of_bias(self) -> bool {
        self <= Self::CountsAsWeights
    }

    pub fn saying(self, message: impl Into<String>) -> Finding {
        Finding {
            code: self,
            message: message.into(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    // As text in the schema, so that a stored status stays valid whichever codes a release has.
    #[schemars(with = "String")]
    pub code: FindingCode,
    pub message: String,
}
