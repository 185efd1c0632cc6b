//! Tests on other people's data run when `POLICYJOB_TEST_DATA` names its folder, and otherwise show as ignored.

fn main() {
    println!("cargo::rerun-if-env-changed=POLICYJOB_TEST_DATA");
    println!("cargo::rustc-check-cfg=cfg(test_data)");
    if std::env::var_os("POLICYJOB_TEST_DATA").is_some_and(|folder| !folder.is_empty()) {
        println!("cargo::rustc-cfg=test_data");
    }
}
