//! The page's colours, by their numbers in the template's styles.

use policyjob_learn::data::contract::Contract;

/// Grey.
const CONTROL: usize = 0;
/// How many colours the treatments take in turn.
pub(crate) const TREATMENT_COLOURS: usize = 6;
pub(crate) const POLICY: usize = TREATMENT_COLOURS + 1;

pub(crate) fn of_arm(contract: &Contract, name: &str) -> usize {
    let arm = contract.arm(name).map_or(0, |arm| arm.index());
    let control = contract.control.index();
    if arm == control {
        return CONTROL;
    }
    let place_among_treatments = arm - usize::from(arm > control);
    1 + place_among_treatments % TREATMENT_COLOURS
}
