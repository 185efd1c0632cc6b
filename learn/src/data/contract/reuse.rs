//! Training under an earlier result's contract: what the job and its data may not change.

use super::request::{ColumnType, ContractRequest};
use super::{Binning, Contract, Feature, Values};
use crate::data::boundaries;
use crate::data::text::fold;
use crate::phrase::{list, quote};
use crate::{Invalid, refuse};

/// Holds a job's features to the contract's, and gives each the contract's type.
pub fn bind(mut request: ContractRequest, earlier: Contract) -> Result<ContractRequest, Invalid> {
    let asked: Vec<&String> = request.features.iter().map(|feature| &feature.name).collect();
    let held: Vec<&String> = earlier.features.iter().map(|feature| &feature.name).collect();
    if !asked
        .iter()
        .map(|name| fold(name))
        .eq(held.iter().map(|name| fold(name)))
    {
        let beyond = |these: &[&String], those: &[&String]| {
            let those: std::collections::BTreeSet<String> = those.iter().map(|name| fold(name)).collect();
            Some(list(
                these
                    .iter()
                    .filter(|name| !those.contains(&fold(name)))
                    .map(|name| quote(name)),
            ))
            .filter(|names| !names.is_empty())
        };
        let [extra, lacking] =
            [beyond(&asked, &held), beyond(&held, &asked)].map(|names| names.unwrap_or("none".into()));
        refuse!("train.contract: the features differ\n  only in the contract: {lacking}\n  only in this job: {extra}");
    }
    for (asked, held) in request.features.iter_mut().zip(&earlier.features) {
        let (name, kind) = (
            quote(&held.name),
            if held.is_category() {
                ColumnType::Category
            } else {
                ColumnType::Number
            },
        );
        if let Some(declared) = asked.declared.replace(kind).filter(|&declared| declared != kind) {
            refuse!("train.contract: {name} is a {kind:?} in the contract, and a {declared:?} in train.input.types");
        }
        let own = if let Binning::Number { boundaries, .. } = &held.binning {
            &boundaries[..]
        } else {
            &[]
        };
        if let Some(given) = asked
            .boundaries
            .clone()
            .map(boundaries::tidy)
            .filter(|given| given != own)
        {
            let [own, given] = [own, &given].map(|values| list(values.iter().map(f32::to_string)));
            refuse!(
                "train.contract: the boundaries of {name} differ\n  in the contract: {own}\n  in train.boundaries: {given}"
            );
        }
        if request.derive.get(&asked.name) != earlier.derive.get(&held.name) {
            let [before, now] = [
                earlier.sql(&held.name),
                request.derive.get(&asked.name).cloned().unwrap_or(name.clone()),
            ];
            refuse!("train.contract: {name} is derived differently\n  in the contract: {before}\n  in this job: {now}");
        }
    }
    Ok(ContractRequest {
        reused: Some(earlier),
        ..request
    })
}

fn retyped(held: &Feature, found: &Feature) -> Option<&'static str> {
    let is_number = |name: &String| name.parse::<f64>().is_ok();
    match (&held.binning, &found.binning) {
        (Binning::Category { categories: held, .. }, Binning::Category { categories: found, .. }) => {
            let numbers_only = !found.is_empty() && found.iter().all(is_number);
            (numbers_only && !held.iter().any(is_number)).then_some("words in the contract, and numbers in the data")
        }
        (
            Binning::Number {
                values: Values::Numbers | Values::Binary,
                ..
            },
            Binning::Number {
                values: Values::Dates, ..
            },
        ) => Some("numbers in the contract, and dates in the data"),
        _ => None,
    }
}

/// The earlier features and arms, if the data, whose `own` contract is given, fits them.
pub(crate) fn fit(earlier: &Contract, own: Contract) -> Result<Contract, Invalid> {
    let unknown = list(
        own.arms
            .iter()
            .filter(|arm| earlier.arm(arm).is_none())
            .map(|arm| quote(arm)),
    );
    if !unknown.is_empty() {
        let known = list(earlier.arms.iter().map(|arm| quote(arm)));
        refuse!(
            "train.contract: the data has arms that the contract does not: {unknown}\n  the contract's are: {known}"
        );
    }
    let [before, now] = [earlier, &own].map(|contract| quote(&contract.arms[contract.control.index()]));
    if earlier.arms[earlier.control.index()] != own.arms[own.control.index()] {
        refuse!("train.contract: the control is {before} in the contract, and {now} in this job");
    }
    let feature = |(held, found): (&Feature, Feature)| match retyped(held, &found) {
        Some(difference) => refuse!("train.contract: {} holds {difference}", quote(&held.name)),
        None => Ok(Feature {
            binning: held.binning.clone(),
            ..found
        }),
    };
    let features = earlier
        .features
        .iter()
        .zip(own.features)
        .map(feature)
        .collect::<Result<_, Invalid>>()?;
    Ok(Contract {
        features,
        arms: earlier.arms.clone(),
        control: earlier.control,
        ..own
    })
}
