//! The names that treatments, controls, outcomes and other columns usually have.

use policyjob_learn::data::text::words;

/// Words that mean a treatment, wherever they stand in a name.
pub(super) const TREATMENTS: &[&str] = &[
    "treatment",
    "treated",
    "treat",
    "trt",
    "arm",
    "variant",
    "assigned",
    "assignment",
];
/// Names that a treatment may have, and a feature too.
pub(super) const LIKELY_TREATMENTS: &[&str] = &[
    "group",
    "segment",
    "coupon",
    "offer",
    "promotion",
    "promo",
    "campaign",
    "bucket",
    "message",
    "messages",
    "condition",
    "drug",
];
/// Words that mean a control, wherever they stand in a value.
pub(super) const CONTROLS: &[&str] = &["control", "placebo", "holdout", "untreated", "ctrl"];
/// Values that mean a control in a column that is a treatment.
pub(super) const LIKELY_CONTROLS: &[&str] = &["none", "no", "baseline", "false", "0", "0.0"];
/// Names that mean the outcome, wherever the column stands.
pub(super) const OUTCOMES: &[&str] = &["outcome", "y"];
/// Names that an outcome may have, and the same measure from before the experiment too.
pub(super) const LIKELY_OUTCOMES: &[&str] = &[
    "response",
    "responded",
    "target",
    "label",
    "conversion",
    "converted",
    "purchase",
    "purchased",
    "bought",
    "visit",
    "click",
    "clicked",
    "spend",
    "revenue",
    "churn",
    "churned",
    "retained",
];
/// Words for an outcome of which less is better.
pub(super) const HARMS: &[&str] = &[
    "churn",
    "churned",
    "attrition",
    "cancelled",
    "canceled",
    "unsubscribed",
    "default",
    "defaulted",
    "death",
    "died",
    "mortality",
    "relapse",
    "readmitted",
    "cost",
    "costs",
    "complaints",
];
/// A column with such a value divides the rows for a model, and its holdout is no control.
pub(super) const DATA_SPLITS: &[&str] = &["train", "training"];
pub(super) const BEFORE_TREATMENT: &[&str] =
    &["pre", "prior", "previous", "prev", "past", "last", "before", "baseline"];
pub(super) const AFTER_TREATMENT: &[&str] = &[
    "post",
    "after",
    "followup",
    "delivered",
    "opened",
    "clicked",
    "redeemed",
    "received",
    "complied",
    "exposed",
    "exposure",
];
pub(super) const PROPENSITIES: &[&str] = &["propensity", "pscore", "probability", "prob", "chance"];
pub(super) const IDS: &[&str] = &["id", "uuid", "key"];

pub(super) fn has_word(name: &str, known: &[&str]) -> bool {
    words(name).iter().any(|word| known.contains(&word.as_str()))
}

/// Whether the whole name is an entry of the list.
pub(super) fn is_listed(name: &str, known: &[&str]) -> bool {
    known.contains(&name.to_lowercase().as_str())
}
