//! Other tools' results, as they really write them.

use serde_json::{Value, json};

use crate::support::{Lab, assert_has, assert_near, assert_says, list};

/// The second kernel is 20% slower.
fn lkp_results(lab: &Lab, directory: &str, kernels: [&str; 2]) {
    for (kernel, level) in kernels.into_iter().zip([100.0, 80.0]) {
        let runs = json!({ "hackbench.throughput": [level, level * 1.01, level * 0.99] });
        let path =
            format!("{directory}/hackbench/pipe/box/debian/defconfig/gcc/{kernel}/matrix.json");
        lab.file(&path, &runs.to_string());
    }
}

fn verdict(lab: &Lab, line: &str) -> Value {
    let last = lab.json(line)["results"][1].take();
    let plain = |key: &str| last[key].as_str().unwrap().trim_start_matches("box: ").to_owned();
    json!(["base", "system", "verdict"].map(plain))
}

#[test]
fn lkps_kernels_are_ordered_by_version_or_ancestry_and_otherwise_need_a_base() {
    let lab = Lab::bare();
    for (place, [old, new]) in [["6.9.0", "6.10.0"], ["v6.9-rc4", "v6.9"]].into_iter().enumerate() {
        lkp_results(&lab, &format!("v{place}"), [old, new]);
        assert_eq!(verdict(&lab, &format!("analyze v{place}")), json!([old, new, "regression"]));
    }

    let each =
        ["6.10.0", "6.9.0"].map(|it| format!("v0/hackbench/pipe/box/debian/defconfig/gcc/{it}"));
    assert_eq!(
        verdict(&lab, &format!("analyze {}", each.join(" "))),
        json!(["6.9.0", "6.10.0", "regression"])
    );

    // The alphabet must have them the wrong way round.
    let mut old = lab.repository.commit("old", 0);
    let new = (0..).map(|it| lab.repository.commit(&format!("c{it}"), 0)).find(|new| {
        let is_reversed = *new < old;
        if !is_reversed {
            old.clone_from(new);
        }
        is_reversed
    });
    let new = new.unwrap();
    lab.repository.tag("v1.1");
    lkp_results(&lab, "commits", [&old, &new]);
    lab.json("import commits");
    for source in ["commits", "--import 1"] {
        assert_eq!(
            verdict(&lab, &format!("analyze {source}")),
            json!([old[..12], "v1.1", "regression"])
        );
    }

    lkp_results(&lab, "unknown", [&"b".repeat(40), &"a".repeat(40)]);
    assert_has(&lab.error(2, "analyze unknown"), "--base");
    assert_eq!(verdict(&lab, "analyze unknown --base bbbbbbbbbbbb")[2], "regression");
}

fn composite(hardware: [&str; 2], entries: &[(&str, i32)]) -> String {
    let system = |(name, hardware)| {
        format!(
            "<System><Identifier>{name}</Identifier><Hardware>{hardware}</Hardware><Software>Kernel: {name}</Software></System>"
        )
    };
    let entry = |&(name, value): &(&str, i32)| {
        let runs =
            if value < 0 { String::new() } else { format!("{}:{value}:{}", value - 1, value + 1) };
        format!(
            "<Entry><Identifier>{name}</Identifier><Value>{value}</Value><RawString>{runs}</RawString></Entry>"
        )
    };
    format!(
        "<PhoronixTestSuite>{}<Result><Identifier>pts/copy-1.0.0</Identifier><Title>Copy</Title><Scale>MB/s</Scale>\
         <Proportion>HIB</Proportion><DisplayFormat>BAR_GRAPH</DisplayFormat><Data>{}</Data></Result></PhoronixTestSuite>",
        String::from_iter(["old", "new"].into_iter().zip(hardware).map(system)),
        String::from_iter(entries.iter().map(entry))
    )
}

#[test]
fn every_loop_of_a_phoronix_run_counts_and_only_real_differences_are_warned_of() {
    let lab = Lab::bare();
    let analysis = |hardware, entries: &[(&str, i32)]| {
        lab.file("composite.xml", &composite(hardware, entries));
        lab.json("analyze composite.xml")
    };
    let same = [
        "Processor: X @ 3.70GHz (8 Cores), Memory: 64GB",
        "Processor: X @ 4.10GHz (8 Cores), Memory: 62GB",
    ];
    let looped =
        analysis(same, &[("old", 100), ("new", 90), ("new", -1), ("new", 105), ("new", 105)]);
    assert_near(&looped["results"][1]["mean"], 100.0, 1e-9);
    assert_eq!(looped["results"][1]["n"], 9);
    assert_says(&looped["notes"][0], "4 times, and 1 of them failed");
    assert_eq!(looped["warnings"], json!([]));

    let failed = analysis(
        [same[0], "Processor: X @ 3.70GHz (8 Cores), Memory: 32GB"],
        &[("old", 100), ("new", -1)],
    );
    assert_eq!(
        json!([failed["results"][1]["status"], failed["results"][1]["verdict"]]),
        json!(["failed", null])
    );
    assert_says(&failed["warnings"][0], "kernel, machine");
}

#[test]
fn all_jobs_of_fio_count_unless_they_ran_one_after_the_other() {
    let lab = Lab::bare();
    let parsed = |groups: [u32; 2]| {
        let job = |group: u32, count: u32, latency: u32| json!({ "groupid": group, "error": 0, "read": { "iops": count, "bw": 4 * count, "total_ios": count, "clat_ns": { "mean": latency } } });
        let jobs = [job(groups[0], 1000, 80), job(groups[1], 3000, 40)];
        lab.file("out.json", &format!("{:#}", json!({ "fio version": "fio-3.33", "jobs": jobs })));
        lab.run("suites parse fio out.json --json").stdout.parse::<Value>().unwrap()
    };
    let together = parsed([0, 0]);
    let value = |name: &str| {
        list(&together["metrics"]).iter().find(|it| it["name"] == name).unwrap()["value"].clone()
    };
    assert_eq!(
        ["fio.read_iops", "fio.read_clat_mean_ns", "fio.workload"].map(value),
        [4000.0, 50.0, 4000.0]
    );
    assert_says(&parsed([0, 1])["reason"], "several groups");
}
