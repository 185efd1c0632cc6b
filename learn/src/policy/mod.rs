//! A policy and its file: the contract, the model and the decision rule, with nothing else needed to score.

pub mod assembly;
pub mod importance;
pub mod model;
pub mod reasons;
pub mod scorer;

use serde::{Deserialize, Serialize};

use self::model::{Baseline, Ensemble, FeatureTable, OutcomeModel};
use self::scorer::PolicyScorer;
use crate::data::contract::{Contract, Feature};
use crate::decision::Decision;
use crate::decision::menu::Menu;
use crate::decision::supply::JobLimits;
use crate::decision::terms::TermColumns;
use crate::numeric::signature::Signer;
use crate::tree::Tree;
use crate::{Invalid, refuse};

/// The format version of a result's files. Each is written at the lowest version that holds it.
pub const FORMAT_VERSION: u32 = 1;
/// That of a policy with tables, a baseline, or a decision rule that is not plain.
const MODEL_FORMAT_VERSION: u32 = 2;

/// A policy that has passed its checks, so that scoring with it cannot go out of bounds.
#[derive(Clone, Debug, PartialEq)]
pub struct Policy {
    signature: String,
    contract: Contract,
    decision: Decision,
    bin_rows: Vec<Vec<u64>>,
    model: OutcomeModel,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct PolicyFile {
    format_version: u32,
    signature: String,
    contract: Contract,
    decision: Decision,
    /// For each feature, the rows in each bin of a sample of the training rows, by which drift is noticed.
    bin_rows: Vec<Vec<u64>>,
    trees: Vec<Tree>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    tables: Vec<FeatureTable>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    baseline: Option<Baseline>,
}

/// Checks that a JSON file of a result is whole and in a format that this release reads.
pub fn check_format(json: &[u8]) -> Result<(), Invalid> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Version {
        format_version: u32,
    }

    let version = match serde_json::from_slice::<Version>(json) {
        Ok(file) => file.format_version,
        Err(error) if error.is_eof() => refuse!("it is truncated: {error}"),
        Err(error) => refuse!("it is not a file that policyjob wrote: {error}"),
    };
    if !(FORMAT_VERSION..=MODEL_FORMAT_VERSION).contains(&version) {
        refuse!(
            "it has format version {version}, and this release reads versions {FORMAT_VERSION} to {MODEL_FORMAT_VERSION}"
        );
    }
    Ok(())
}

impl Policy {
    fn check(&self) -> Result<(), Invalid> {
        self.contract.check()?;

        if !self.decision.fits(self.contract.arms.len()) {
            refuse!("its decision rule does not fit its arms");
        }

        let counted_bins = self.bin_rows.iter().map(Vec::len);
        if !counted_bins.eq(self.contract.features.iter().map(Feature::bins)) {
            refuse!("its bin counts do not fit its features");
        }

        self.model.check(&self.contract)
    }

    fn sign(&self) -> String {
        let mut signer = Signer::new("policy");
        signer.text(&self.contract.signature());
        self.decision.sign(&mut signer);
        signer.each(&self.bin_rows, |signer, bins| {
            signer.each(bins, |signer, &rows| signer.integer(rows))
        });
        self.model.sign(&mut signer);
        signer.finish()
    }

    fn format_version(&self) -> u32 {
        if self.model.is_plain() && self.decision.is_plain() {
            FORMAT_VERSION
        } else {
            MODEL_FORMAT_VERSION
        }
    }

    pub fn new(
        contract: Contract,
        decision: Decision,
        bin_rows: Vec<Vec<u64>>,
        model: OutcomeModel,
    ) -> Result<Self, Invalid> {
        let mut policy = Self {
            signature: String::new(),
            contract,
            decision,
            bin_rows,
            model,
        };
        policy.check()?;
        policy.signature = policy.sign();
        Ok(policy)
    }

    /// The same model, with another decision rule.
    pub fn with_decision(self, decision: Decision) -> Result<Self, Invalid> {
        Self::new(self.contract, decision, self.bin_rows, self.model)
    }

    pub fn from_json(json: &[u8]) -> Result<Self, Invalid> {
        check_format(json)?;
        let file: PolicyFile =
            serde_json::from_slice(json).map_err(|error| Invalid(format!("it is not a policy: {error}")))?;
        let model = OutcomeModel {
            by_arm: Ensemble {
                trees: file.trees,
                tables: file.tables,
            },
            baseline: file.baseline,
        };
        let policy = Self::new(file.contract, file.decision, file.bin_rows, model)?;
        if file.signature != policy.signature || file.format_version != policy.format_version() {
            refuse!("its content does not match its signature, so it was edited or damaged");
        }
        Ok(policy)
    }

    pub fn to_json(&self) -> serde_json::Result<Vec<u8>> {
        let Self {
            signature,
            contract,
            decision,
            bin_rows,
            model,
        } = self.clone();
        serde_json::to_vec(&PolicyFile {
            format_version: self.format_version(),
            signature,
            contract,
            decision,
            bin_rows,
            trees: model.by_arm.trees,
            tables: model.by_arm.tables,
            baseline: model.baseline,
        })
    }

    pub fn signature(&self) -> &str {
        &self.signature
    }

    pub fn contract(&self) -> &Contract {
        &self.contract
    }

    pub fn decision(&self) -> &Decision {
        &self.decision
    }

    pub fn bin_rows(&self) -> &[Vec<u64>] {
        &self.bin_rows
    }

    pub fn scorer(&self) -> PolicyScorer {
        PolicyScorer::new(&self.model, &self.contract)
    }

    /// Its decision rule for some rows, whose terms have these values.
    pub fn menu<'a>(&'a self, columns: &'a TermColumns) -> Result<Menu<'a>, Invalid> {
        Menu::new(&self.decision, self.contract.control, columns)
    }

    /// Whether some limits could hold it back. One that has fallen back to a single arm has no way to keep to them.
    pub fn is_rationed_by(&self, limits: &JobLimits) -> bool {
        self.decision.only_arm.is_none() && limits.on_arms_of(&self.contract).any()
    }

    pub fn model(&self) -> &OutcomeModel {
        &self.model
    }

    /// Its trees, if their sum is all that it has.
    pub fn plain_trees(&self) -> Option<&[Tree]> {
        self.model.is_plain().then_some(&self.model.by_arm.trees)
    }
}
