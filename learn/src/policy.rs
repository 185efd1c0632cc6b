//! A policy and its file: the contract, the trees and the decision rule, with nothing else needed to score.

use serde::{Deserialize, Serialize};

use crate::contract::Contract;
use crate::decision::Decision;
use crate::signature::Signer;
use crate::tree::Tree;
use crate::{Invalid, limits, refuse};

/// The version of the files in a result.
pub const FORMAT_VERSION: u32 = 1;

/// A policy that has passed its checks, so that scoring with it cannot go out of bounds.
#[derive(Clone, Debug, PartialEq)]
pub struct Policy(File);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct File {
    format_version: u32,
    signature: String,
    contract: Contract,
    decision: Decision,
    trees: Vec<Tree>,
}

/// Checks that a JSON file of a result is whole and in a format that this release reads.
pub fn check_format(json: &[u8]) -> Result<(), Invalid> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Version {
        format_version: u32,
    }
    match serde_json::from_slice(json) {
        Ok(Version { format_version: FORMAT_VERSION }) => Ok(()),
        Ok(Version { format_version }) => {
            refuse!("it has format version {format_version}, and this release reads version {FORMAT_VERSION}")
        }
        Err(error) if error.is_eof() => refuse!("it is truncated: {error}"),
        Err(error) => refuse!("it is not a file that policyjob wrote: {error}"),
    }
}

impl File {
    fn check(&self) -> Result<(), Invalid> {
        self.contract.check()?;
        let Decision { outcome_value, costs, never_chosen, .. } = &self.decision;
        let arms = self.contract.arms.len();
        let finite = outcome_value.is_finite() && costs.iter().all(|cost| cost.is_finite());
        if !finite || costs.len() != arms || never_chosen.iter().any(|arm| arm.index() >= arms) {
            refuse!("its decision rule does not fit its arms");
        }
        if !(1..=limits::TREES as usize).contains(&self.trees.len()) {
            refuse!("it must have 1 to {} trees", limits::TREES);
        }
        for (index, tree) in self.trees.iter().enumerate() {
            tree.check(&self.contract).map_err(|cause| Invalid(format!("tree {index}: {cause}")))?;
        }
        Ok(())
    }

    fn sign(&self) -> String {
        let mut signer = Signer::new("policy");
        self.decision.sign(signer.text(&self.contract.signature()));
        signer.each(&self.trees, |signer, tree| tree.sign(signer)).finish()
    }
}

impl Policy {
    pub fn new(contract: Contract, decision: Decision, trees: Vec<Tree>) -> Result<Self, Invalid> {
        let mut file = File { format_version: FORMAT_VERSION, signature: String::new(), contract, decision, trees };
        file.check()?;
        file.signature = file.sign();
        Ok(Self(file))
    }

    pub fn from_json(json: &[u8]) -> Result<Self, Invalid> {
        check_format(json)?;
        let file: File =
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

    pub fn trees(&self) -> &[Tree] {
        &self.0.trees
    }
}
