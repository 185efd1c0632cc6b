//! Training under an earlier result's contract: what the job and its data may not change.

use std::collections::BTreeSet;

use super::request::{ColumnType, ContractRequest, FeatureRequest};
use super::{Binning, Contract, Feature, Values};
use crate::data::boundaries;
use crate::data::text::fold;
use crate::phrase::{list, quote};
use crate::{Invalid, refuse};

/// Holds a job's features to the contract's, and gives each the contract's type.
pub fn bind(mut request: ContractRequest, earlier: Contract) -> Result<ContractRequest, Invalid> {
    check_feature_names(&request, &earlier)?;

    for (requested, feature) in request.features.iter_mut().zip(&earlier.features) {
        bind_type(requested, feature)?;
        check_boundaries(requested, feature)?;

        let requested_sql = request.derive.get(&requested.name);
        if requested_sql != earlier.derive.get(&feature.name) {
            let name = quote(&feature.name);
            let before = earlier.sql(&feature.name);
            let now = requested_sql.unwrap_or(&name);
            refuse!("train.contract: {name} is derived differently\n  in the contract: {before}\n  in this job: {now}");
        }
    }

    request.reused = Some(earlier);
    Ok(request)
}

fn check_feature_names(request: &ContractRequest, earlier: &Contract) -> Result<(), Invalid> {
    let in_job: Vec<&str> = request.features.iter().map(|feature| feature.name.as_str()).collect();
    let in_contract: Vec<&str> = earlier.features.iter().map(|feature| feature.name.as_str()).collect();
    if in_job
        .iter()
        .copied()
        .map(fold)
        .eq(in_contract.iter().copied().map(fold))
    {
        return Ok(());
    }

    let extra = list_difference(&in_job, &in_contract);
    let lacking = list_difference(&in_contract, &in_job);
    refuse!("train.contract: the features differ\n  only in the contract: {lacking}\n  only in this job: {extra}")
}

/// The `names` that are not among the `others`, for a message.
fn list_difference(names: &[&str], others: &[&str]) -> String {
    let others: BTreeSet<String> = others.iter().copied().map(fold).collect();
    let difference = names.iter().copied().filter(|name| !others.contains(&fold(name)));
    let listed = list(difference.map(quote));
    if listed.is_empty() { "none".into() } else { listed }
}

fn bind_type(requested: &mut FeatureRequest, earlier: &Feature) -> Result<(), Invalid> {
    let kind = match earlier.binning {
        Binning::Number { .. } => ColumnType::Number,
        Binning::Category { .. } => ColumnType::Category,
    };
    if let Some(declared) = requested.declared
        && declared != kind
    {
        let name = quote(&earlier.name);
        refuse!("train.contract: {name} is a {kind:?} in the contract, and a {declared:?} in train.input.types");
    }

    requested.declared = Some(kind);
    Ok(())
}

fn check_boundaries(requested: &FeatureRequest, earlier: &Feature) -> Result<(), Invalid> {
    let Some(given) = &requested.boundaries else {
        return Ok(());
    };
    let in_job = boundaries::tidy(given.iter().copied());
    let in_contract = match &earlier.binning {
        Binning::Number { boundaries, .. } => boundaries.as_slice(),
        Binning::Category { .. } => &[],
    };
    if in_job == in_contract {
        return Ok(());
    }

    let name = quote(&earlier.name);
    let before = list(in_contract.iter().map(f32::to_string));
    let now = list(in_job.iter().map(f32::to_string));
    refuse!(
        "train.contract: the boundaries of {name} differ\n  in the contract: {before}\n  in train.boundaries: {now}"
    )
}

/// The earlier features and arms, if the data, whose `own` contract is given, fits them.
pub(crate) fn fit(earlier: &Contract, own: Contract) -> Result<Contract, Invalid> {
    check_arms(earlier, &own)?;

    let mut features = Vec::new();
    for (feature, found) in earlier.features.iter().zip(own.features) {
        if let Some(difference) = type_difference(&feature.binning, &found.binning) {
            refuse!("train.contract: {} holds {difference}", quote(&feature.name));
        }
        features.push(Feature {
            name: found.name,
            binning: feature.binning.clone(),
        });
    }

    Ok(Contract {
        features,
        arms: earlier.arms.clone(),
        control: earlier.control,
        ..own
    })
}

fn check_arms(earlier: &Contract, own: &Contract) -> Result<(), Invalid> {
    let unknown_arms = own.arms.iter().filter(|arm| earlier.arm(arm).is_none());
    let unknown = list(unknown_arms.map(|arm| quote(arm)));
    if !unknown.is_empty() {
        let known = list(earlier.arms.iter().map(|arm| quote(arm)));
        refuse!(
            "train.contract: the data has arms that the contract does not: {unknown}\n  the contract's are: {known}"
        );
    }

    let earlier_control = &earlier.arms[earlier.control.index()];
    let own_control = &own.arms[own.control.index()];
    if earlier_control != own_control {
        let before = quote(earlier_control);
        let now = quote(own_control);
        refuse!("train.contract: the control is {before} in the contract, and {now} in this job");
    }
    Ok(())
}

/// How a feature's values are of another kind in the data than in the contract, if they are.
fn type_difference(earlier: &Binning, found: &Binning) -> Option<&'static str> {
    let is_number = |name: &String| name.parse::<f64>().is_ok();
    match (earlier, found) {
        (Binning::Category { categories: before, .. }, Binning::Category { categories: now, .. }) => {
            let were_words = !before.iter().any(is_number);
            let are_numbers = !now.is_empty() && now.iter().all(is_number);
            (were_words && are_numbers).then_some("words in the contract, and numbers in the data")
        }
        (Binning::Number { values: before, .. }, Binning::Number { values: now, .. }) => {
            let became_dates = *before != Values::Dates && *now == Values::Dates;
            became_dates.then_some("numbers in the contract, and dates in the data")
        }
        _ => None,
    }
}
