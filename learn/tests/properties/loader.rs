//! A policy's file, whole and damaged.

use policyjob_learn::numeric::kernel::Kernel;
use policyjob_learn::policy::Policy;
use policyjob_learn::tree::Tree;
use proptest::prelude::*;
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use serde_json::Value;

use crate::forests::Forest;

const FOREST: Forest = Forest {
    trees: 2,
    depth: 3,
    features: 3,
    arms: 3,
    bins: 4,
    categories: 0.3,
    fullness: 1.0,
    step: 1e-9,
};

fn policy() -> Policy {
    FOREST.policy(&mut ChaCha8Rng::seed_from_u64(4))
}

fn refusal(json: &[u8]) -> String {
    Policy::from_json(json).unwrap_err().0
}

#[test]
fn a_policy_survives_its_file() {
    assert_eq!(Policy::from_json(&policy().to_json().unwrap()), Ok(policy()));
}

#[test]
fn a_truncated_edited_or_newer_file_is_refused_with_its_cause() {
    let json = String::from_utf8(policy().to_json().unwrap()).unwrap();
    assert!(refusal(&json.as_bytes()[..json.len() / 2]).contains("truncated"));
    assert!(refusal(json.replace("\"outcomeValue\":1.0", "\"outcomeValue\":2.0").as_bytes()).contains("edited"));
    assert!(refusal(json.replace("\"formatVersion\":1", "\"formatVersion\":9").as_bytes()).contains("version 9"));
    assert!(refusal(json.replace("\"left\":3", "\"left\":0").as_bytes()).contains("tree 0: the children of node 1"));
}

fn whole_numbers(value: &mut Value) -> Vec<&mut Value> {
    match value {
        Value::Array(items) => items.iter_mut().flat_map(whole_numbers).collect(),
        Value::Object(fields) => fields.values_mut().flat_map(whole_numbers).collect(),
        number if number.is_u64() => vec![number],
        _ => Vec::new(),
    }
}

proptest! {
    #![proptest_config(crate::seeded(2000))]

    #[test]
    fn a_mutated_file_is_refused_or_is_the_same_policy(
        edits in prop::collection::vec((any::<prop::sample::Index>(), 0..3, prop::sample::select(b"0179-.e\",:[]{}\xff".to_vec())), 1..4),
    ) {
        let mut json = policy().to_json().unwrap();
        for (place, kind, byte) in edits {
            let place = place.index(json.len());
            match kind {
                0 => json[place] = byte,
                1 => json.insert(place, byte),
                _ => drop(json.remove(place)),
            }
        }
        prop_assert!(Policy::from_json(&json).ok().is_none_or(|loaded| loaded == policy()));
    }

    /// Anyone can compute a signature, so the checks on structure must hold without it.
    #[test]
    fn a_mutated_and_re_signed_policy_is_refused_or_scores_in_bounds(
        place: prop::sample::Index,
        number in prop::sample::select(vec![0u64, 1, 2, 3, 5, 14, 255, 65_535, u32::MAX.into()]),
    ) {
        let mut file: Value = serde_json::from_slice(&policy().to_json().unwrap()).unwrap();
        let mut numbers = whole_numbers(&mut file);
        **place.get_mut(&mut numbers) = number.into();
        let parts = serde_json::json!([file["contract"], file["decision"], file["trees"]]);
        if let Ok((contract, decision, trees)) = serde_json::from_value::<(_, _, Vec<Tree>)>(parts)
            && let Ok(policy) = Policy::new(contract, decision, policy().bin_rows().into(), trees.into())
        {
            let scorer = policy.scorer();
            let rows = FOREST.rows(70, &mut ChaCha8Rng::seed_from_u64(0));
            prop_assert_eq!(scorer.score(Kernel::fastest(), &rows), scorer.score(Kernel::Scalar, &rows));
        }
    }
}
