//! The Kubernetes objects that the repository shows to users.

use std::path::PathBuf;

use super::repository;

const EXAMPLES: [&str; 5] = [
    "coupons.yaml",
    "programme.yaml",
    "hillstrom.yaml",
    "gitops/marketing/schedules.yaml",
    "gitops/pharmacy/schedules.yaml",
];

fn pages() -> Vec<PathBuf> {
    std::fs::read_dir(repository("docs"))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.extension().is_some_and(|extension| extension == "md"))
        .chain([repository("README.md")])
        .collect()
}

/// The YAML of the docs' code blocks and of the examples.
pub fn manifests() -> Vec<String> {
    let mut manifests = Vec::new();
    for page in pages() {
        let text = std::fs::read_to_string(page).unwrap();
        for from_fence in text.split("```yaml\n").skip(1) {
            manifests.push(from_fence.split("```").next().unwrap().to_owned());
        }
    }
    for name in EXAMPLES {
        manifests.push(std::fs::read_to_string(repository("examples").join(name)).unwrap());
    }
    manifests
}
