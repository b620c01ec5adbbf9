//! Kernel packages, lists of kernels, and summaries without a tree.

use std::process::Command;

use serde_json::json;

use crate::support::watching::column;
use crate::support::{Lab, SCRIPTED, assert_has, assert_near, kernel, list, stdout_of};

/// Packs the stock kernel as Debian and as Fedora lay it out. Each package's script would leave a file.
const PACK: &str = r#"
release=$(ls "$K.modules")
mkdir -p deb/DEBIAN deb/boot "tree/lib/modules/$release"
cp "$K" "deb/boot/vmlinuz-$release"; cp "$K.config" "deb/boot/config-$release"
printf 'Package: k\nVersion: 1\nArchitecture: all\nMaintainer: a\nDescription: k\n' > deb/DEBIAN/control
printf '#!/bin/sh\ntouch %s/installed\n' "$PWD" > deb/DEBIAN/preinst; chmod 755 deb/DEBIAN deb/DEBIAN/preinst
dpkg-deb -Zzstd -z1 -b deb k.deb
cp "$K" "tree/lib/modules/$release/vmlinuz"
sed 's/^CONFIG_HZ=.*/CONFIG_HZ=1234/' "$K.config" > "tree/lib/modules/$release/config"
printf 'Name: k\nVersion: 1\nRelease: 1\nSummary: k\nLicense: k\nBuildArch: noarch\nAutoReqProv: no\n%%description\n%%install\ncp -r %s/tree/lib %%{buildroot}\n%%pre\ntouch %s/installed\n%%files\n/lib\n' "$PWD" "$PWD" > k.spec
rpmbuild -bb --quiet -D "_topdir $PWD/rpm" -D "_dbpath $PWD/rpm/db" -D '_binary_payload w1.zstdio' -D '__os_install_post %{nil}' k.spec
mv rpm/RPMS/*/*.rpm k.rpm
head -c 100000 k.deb > short.deb
rm deb/boot/vmlinuz-*; dpkg-deb -b deb meta.deb
cp meta.deb linux-image-k.deb; cp k.deb linux-binary-k.deb
echo "$release"
"#;

#[test]
fn packages_and_trees_are_unpacked_booted_and_named_by_their_release() {
    let (lab, mut shell) = (Lab::bare(), Command::new("sh"));
    shell
        .args(["-ec", &format!("K={}\n{PACK}", kernel("stock"))])
        .current_dir(&lab.repository.path);
    let release = stdout_of(&mut shell).lines().last().unwrap().to_owned();
    lab.write("jobs/one.yaml", "micro: {test: null_syscall}\n");
    let answer =
        lab.json("compare linux-image-k.deb k.rpm tree --job one --max-boots 4 --profile=off");
    assert_eq!(column(&answer["kernels"], "release"), [&release; 3]);
    assert_eq!(column(&answer["kernels"], "given"), ["linux-image-k.deb", "k.rpm", "tree"]);
    assert_eq!(
        json!([answer["results"][0]["change_pct"], answer["results"][1]["change_pct"]]),
        json!([0.0, 0.0])
    );
    assert_eq!(column(&answer["differences"][0]["options"], "head"), ["1234"]);
    assert_eq!(answer["differences"][1]["options"], json!([]));
    assert!(!lab.repository.path.join("installed").exists());

    assert_has(&lab.error(2, "compare k.deb short.deb --job one"), "cannot unpack short.deb");
    assert_has(&lab.error(2, "compare k.deb meta.deb --job one"), "meta.deb has no kernel image");
}

fn images(lab: &Lab, costs: &[&str]) -> String {
    let image = |(place, cost)| {
        lab.file(&format!("k{place}"), &format!("{cost}\nimage {place}\n"));
        format!("k{place} ")
    };
    costs.iter().enumerate().map(image).collect()
}

#[test]
fn each_kernel_of_a_ladder_is_held_against_the_one_before() {
    let lab = Lab::scripted();
    let line =
        format!("compare {} {SCRIPTED} --check", images(&lab, &["1000", "1250", "1000", "1000"]));
    let results = &lab.answer(1, &line)["results"];
    assert_eq!(column(results, "verdict"), ["regression", "improvement", "unchanged"]);
    assert_eq!(column(results, "base_kernel"), ["k0", "k1", "k2"]);
    assert_has(&lab.run(&line).stdout, "k1: 1 worse; the worst is hackbench.throughput at -20.0%");
}

#[test]
fn a_ladder_loses_no_loss_behind_a_broken_kernel_or_in_small_steps() {
    let lab = Lab::scripted();
    let last = |costs: &[&str]| {
        let answer = lab.answer(1, &format!("compare {} {SCRIPTED} --check", images(&lab, costs)));
        let last = list(&answer["results"]).last().unwrap();
        json!([last["base_kernel"], last["kernel"], last["verdict"]])
    };
    assert_eq!(last(&["1000", "panics", "1250"]), json!(["k0", "k2", "regression"]));
    assert_eq!(last(&["1000", "1007", "1014", "1021"]), json!(["k0", "k3", "regression"]));
}

#[test]
fn a_list_is_bisected_to_each_kernel_that_lost_and_past_one_that_does_not_boot() {
    let lab = Lab::scripted();
    let kernels = images(&lab, &["1000", "1000", "1250", "1250", "1250", "1250", "1400", "1400"]);
    let answer = lab.json(&format!("bisect {kernels} {SCRIPTED}"));
    let mut culprits = column(&answer["culprits"], "kernel");
    culprits.sort_unstable();
    assert_eq!(culprits, ["k2", "k6"]);

    let kernels = images(&lab, &["1000", "1000", "panics", "1250", "1250"]);
    let answer = lab.json(&format!("bisect {kernels} {SCRIPTED}"));
    assert_eq!(json!([answer["outcome"], answer["candidates"]]), json!(["range", ["k2", "k3"]]));
}

#[test]
fn a_summary_needs_no_tree_if_results_were_imported() {
    let lab = Lab::bare();
    let runs = |system: &str, time: f64| {
        String::from_iter(
            (0..8).map(|run| format!("{system},build,s,lower,{}\n", time + f64::from(run) / 100.0)),
        )
    };
    let rows =
        [runs("6.10.2-1-amd64", 125.0), runs("6.8.1-1-amd64", 50.0), runs("6.9.3-1-amd64", 100.0)];
    lab.file("runs.csv", &format!("system,benchmark,unit,better,value\n{}", rows.concat()));
    lab.json("import runs.csv");
    let summary = lab.json("summary 6.10.2-1-amd64");
    assert_eq!(summary["base"], "6.9.3-1-amd64");
    assert_near(&summary["imported"][0]["geomean"]["6.10.2-1-amd64"], 0.8, 0.001);
    assert_eq!(list(&summary["coverage"]["suites"])[0]["imported"], true);
    assert_has(&lab.error(2, "summary v7.0"), "the imports have 6.10.2-1-amd64");
}
