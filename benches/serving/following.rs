//! What it costs a full lab to follow its open findings.

use std::io::Result;

use crate::lab::{Lab, REPEATS, row};

pub fn measure(lab: &Lab) -> Result<()> {
    let open = || lab.sql("SELECT COUNT(*) FROM findings WHERE state = 'open'");
    let before = open()?;
    println!("Following {before} open findings for the first time: {:.0} s.\n", lab.serve_once().2);
    println!("| All of `serve --once` | Median | Slowest of {REPEATS} |\n|---|---|---|");
    row("A poll with nothing new", || lab.empty_poll());
    row("A push of one harmless commit", || {
        lab.push("master", "master");
        lab.serve_once().2
    });
    println!();
    assert_eq!(open()?, before);
    Ok(())
}
