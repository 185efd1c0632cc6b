//! The tutorial's loop, run as it is printed.

use std::path::Path;
use std::process::Command;

use policyjob::api::{check, yaml};

use crate::support::{BINARY, Lab, read_json, repository};

#[test]
#[ignore = "needs Python"]
fn the_tutorial_walks_the_whole_loop() {
    let lab = Lab::new();
    std::os::unix::fs::symlink(repository("examples"), lab.path("examples")).unwrap();
    let folder_of_binary = Path::new(BINARY).parent().unwrap().display();
    let path = format!("{folder_of_binary}:{}", std::env::var("PATH").unwrap());

    let page = std::fs::read_to_string(repository("docs/tutorial.md")).unwrap();
    let (on_this_machine, _) = page.split_once("## Run it on a cluster").unwrap();
    for block in on_this_machine.split("```").skip(1).step_by(2) {
        let (language, code) = block.split_once('\n').unwrap();
        if language == "yaml" {
            let job = check::runnable(yaml::documents(code).unwrap(), None).unwrap();
            let name = job.metadata.name.unwrap();
            lab.write(&format!("{name}.yaml"), code);
            continue;
        }
        let mut shell = Command::new("sh");
        let output = shell
            .args(["-ec", code])
            .current_dir(lab.path(""))
            .env("PATH", &path)
            .output()
            .unwrap();
        let errors = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success() && !errors.contains("warning"), "{code}{errors}");
    }

    let evaluation = |job: &str| read_json(lab.path(&format!("out/{job}/latest/evaluation.json")));
    assert_eq!(evaluation("coupons")["verdict"], "Personalize");
    // By the simulation, the best policy earns 2.09 a customer over no coupon, and the old rule 0.94.
    let lead = &evaluation("review")["policies"]["champion"]["overBaseline"];
    super::assert_covers(lead, 1.15, 0.6);
    super::assert_covers(
        &evaluation("challenger")["policies"]["trained"]["overBaseline"],
        0.0,
        0.5,
    );
    assert!(
        std::fs::read_to_string(lab.path("policy.sql"))
            .unwrap()
            .contains("free shipping")
    );
}
