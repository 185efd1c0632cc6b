//! The Kubernetes objects that the repository shows to users.

use super::repository;

/// The YAML of the examples and of the docs' code blocks.
pub fn manifests() -> Vec<String> {
    let read = |path: std::path::PathBuf| std::fs::read_to_string(path).unwrap();
    let examples = [
        "coupons.yaml",
        "hillstrom.yaml",
        "gitops/marketing/job.yaml",
        "gitops/pharmacy/job.yaml",
    ];
    let pages = std::fs::read_dir(repository("docs"))
        .unwrap()
        .map(|page| page.unwrap().path());
    let pages = pages.filter(|path| path.extension().is_some_and(|extension| extension == "md"));
    let blocks = pages.chain([repository("README.md")]).map(read).flat_map(|page| {
        page.split("```yaml\n")
            .skip(1)
            .map(|rest| rest.split("```").next().unwrap().to_owned())
            .collect::<Vec<_>>()
    });
    blocks
        .chain(examples.map(|name| read(repository("examples").join(name))))
        .collect()
}
