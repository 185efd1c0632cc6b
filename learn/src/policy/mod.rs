//! A policy and its file: the contract, the trees and the decision rule, with nothing else needed to score.

pub mod ensemble;

use serde::{Deserialize, Serialize};

use crate::data::contract::{Contract, Feature};
use crate::decision::budget::convex_hull::ConvexHull;
use crate::decision::choice::{ArmChooser, BudgetLimit};
use crate::decision::{Decision, Prices};
use crate::numeric::signature::Signer;
use crate::tree::Tree;
use crate::tree::predict::Scorer;
use crate::{Invalid, refuse};

/// The version of the files in a result.
pub const FORMAT_VERSION: u32 = 1;

/// The largest size of a score, summed over the trees. It is well inside the range of an `f32`.
const MAX_SCORE: f64 = 1e37;

/// A policy that has passed its checks, so that scoring with it cannot go out of bounds.
#[derive(Clone, Debug, PartialEq)]
pub struct Policy(PolicyFile);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct PolicyFile {
    format_version: u32,
    signature: String,
    contract: Contract,
    decision: Decision,
    /// For each feature, the rows in each bin of a sample of the training rows, by which drift is noticed.
    bin_rows: Vec<Vec<u64>>,
    trees: Vec<Tree>,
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
    if version != FORMAT_VERSION {
        refuse!("it has format version {version}, and this release reads version {FORMAT_VERSION}");
    }
    Ok(())
}

impl PolicyFile {
    fn check(&self) -> Result<(), Invalid> {
        self.contract.check()?;

        let decision = &self.decision;
        let arms = self.contract.arms.len();
        let finite = decision.outcome_value.is_finite() && decision.costs.iter().all(|cost| cost.is_finite());
        let names_unknown_arm = decision.never_chosen.iter().any(|arm| arm.index() >= arms);
        if !finite || decision.costs.len() != arms || names_unknown_arm {
            refuse!("its decision rule does not fit its arms");
        }

        let counted_bins = self.bin_rows.iter().map(Vec::len);
        if !counted_bins.eq(self.contract.features.iter().map(Feature::bins)) {
            refuse!("its bin counts do not fit its features");
        }

        let largest_score: f64 = self.trees.iter().map(Tree::reach).sum();
        if self.trees.is_empty() || largest_score > MAX_SCORE {
            refuse!("it must have trees, and their sum must be finite");
        }
        for (index, tree) in self.trees.iter().enumerate() {
            tree.check(&self.contract)
                .map_err(|cause| Invalid(format!("tree {index}: {cause}")))?;
        }
        Ok(())
    }

    fn sign(&self) -> String {
        let mut signer = Signer::new("policy");
        signer.text(&self.contract.signature());
        self.decision.sign(&mut signer);
        signer.each(&self.bin_rows, |signer, bins| {
            signer.each(bins, |signer, &rows| signer.integer(rows))
        });
        signer.each(&self.trees, |signer, tree| tree.sign(signer)).finish()
    }
}

impl Policy {
    pub fn new(
        contract: Contract,
        decision: Decision,
        bin_rows: Vec<Vec<u64>>,
        trees: Vec<Tree>,
    ) -> Result<Self, Invalid> {
        Self::signed(PolicyFile {
            format_version: FORMAT_VERSION,
            signature: String::new(),
            contract,
            decision,
            bin_rows,
            trees,
        })
    }

    fn signed(mut file: PolicyFile) -> Result<Self, Invalid> {
        file.check()?;
        file.signature = file.sign();
        Ok(Self(file))
    }

    /// The policy with a job's prices laid over its own.
    pub fn priced(self, prices: &Prices) -> Result<Self, Invalid> {
        Self::signed(PolicyFile {
            decision: self.0.decision.priced(prices, &self.0.contract.arms)?,
            ..self.0
        })
    }

    pub fn from_json(json: &[u8]) -> Result<Self, Invalid> {
        check_format(json)?;
        let file: PolicyFile =
            serde_json::from_slice(json).map_err(|error| Invalid(format!("it is not a policy: {error}")))?;
        file.check()?;
        if file.signature != file.sign() {
            refuse!("its content does not match its signature, so it was edited or damaged");
        }
        Ok(Self(file))
    }

    pub fn to_json(&self) -> serde_json::Result<Vec<u8>> {
        serde_json::to_vec(&self.0)
    }

    pub fn signature(&self) -> &str {
        &self.0.signature
    }

    pub fn contract(&self) -> &Contract {
        &self.0.contract
    }

    pub fn decision(&self) -> &Decision {
        &self.0.decision
    }

    pub fn bin_rows(&self) -> &[Vec<u64>] {
        &self.0.bin_rows
    }

    pub fn scorer(&self) -> Scorer {
        Scorer::new(&self.0.trees, self.0.contract.arms.len())
    }

    /// What picks rows' arms from their scores.
    pub fn chooser(&self, limit: Option<BudgetLimit>) -> ArmChooser<'_> {
        ArmChooser::new(self.decision(), self.contract().control, limit)
    }

    /// What lists rows' increments, for allocating a budget.
    pub fn hull(&self) -> ConvexHull<'_> {
        ConvexHull::new(self.decision(), self.contract().control, &self.decision().costs)
    }

    pub fn trees(&self) -> &[Tree] {
        &self.0.trees
    }
}
