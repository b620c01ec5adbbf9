//! `analyze` on files and on what the lab has stored.

use std::fs;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use crate::support::watching::column;
use crate::support::{
    Lab, SCRIPTED, assert_golden, assert_has, assert_near, assert_says, list, python_peers,
};

const SCIPY: &str = "
import csv, json, sys
from collections import defaultdict
from scipy import stats
rows = defaultdict(lambda: defaultdict(list))
for row in csv.DictReader(open(sys.argv[1])):
    rows[row['benchmark']][row['system']].append(row)
def p(one, other):
    if one[0]['value']:
        values = [[float(row['value']) for row in own] for own in (one, other)]
        return stats.ttest_ind(*values, equal_var=False).pvalue
    told = [(float(it['mean']), float(it['se']) * int(it['n']) ** 0.5, int(it['n'])) for it in one + other]
    return stats.ttest_ind_from_stats(*told[0], *told[1], equal_var=False).pvalue
plain = [p(own['a'], own['b']) for own in rows.values()]
print(json.dumps([plain, list(stats.false_discovery_control(plain))]))
";

#[test]
fn p_values_and_their_correction_agree_with_scipy() {
    let (lab, mut random) = (Lab::bare(), StdRng::seed_from_u64(7));
    let mut csv = "system,benchmark,unit,better,value,mean,se,n\n".to_owned();
    for number in 0..400 {
        let scale = 10_f64.powi(random.random_range(-6..9));
        for (system, shift) in [("a", 0.0), ("b", random.random_range(0.0..0.6_f64).powi(4))] {
            let (runs, spread) = (random.random_range(2..40), random.random_range(0.001..0.1));
            let mut draw = || scale * (1.0 + shift + spread * random.random_range(-1.0..1.0));
            let start = format!("{system},t{number},s,lower");
            match number % 2 {
                0 => (0..runs).for_each(|_| csv += &format!("{start},{},,,\n", draw())),
                _ => csv += &format!("{start},,{},{},{runs}\n", draw(), scale * spread),
            }
        }
    }
    let theirs: [Vec<f64>; 2] =
        serde_json::from_str(&python_peers(SCIPY, &[&lab.file("runs.csv", &csv)])).unwrap();
    let answer = lab.json("analyze runs.csv");
    let ours: Vec<&Value> =
        list(&answer["results"]).iter().filter(|it| it["system"] == "b").collect();
    assert_eq!((ours.len(), theirs[0].len()), (400, 400));
    for (place, result) in ours.into_iter().enumerate() {
        // Relative, which is the stricter bound for a small p.
        assert_near(&result["p"], theirs[0][place], 1e-6 * theirs[0][place]);
        assert_near(&result["adjusted_p"], theirs[1][place], 1e-6 * theirs[1][place]);
    }
}

const TABLE: &str = "system,benchmark,unit,better,mean,se,n,status
old,disk - Read,IOPS,higher,1000,5,5,
new,disk - Read,IOPS,higher,1200,5,5,
old,disk - Read,MB/s,higher,4,0.02,5,
new,disk - Read,MB/s,higher,4.8,0.02,5,
old,build,s,lower,100,0.2,5,
new,build,s,lower,110,0.2,5,
old,steady,ops/s,higher,500,0.2,9,
new,steady,ops/s,higher,500.5,0.2,9,
old,shaky,ops/s,higher,100,8,3,
new,shaky,ops/s,higher,90,8,3,
old,once,s,lower,10,,1,
new,once,s,lower,5,,1,
old,crash,s,lower,3,0.1,3,
new,crash,s,lower,,,,failed: out of memory
old,<b>lonely|,s,lower,3,0.1,3,
old,selftest,,,,,,PASS
new,selftest,,,,,,FAIL
";

#[test]
fn a_table_with_every_kind_of_result_is_shown_line_by_line() {
    let lab = Lab::bare();
    lab.file("table.csv", TABLE);
    let line = "analyze table.csv --cost old=100 --cost new=125";
    assert_golden("analysis.txt", &lab.run(line).stdout);
    let answer = lab.json(line);
    let ratios: [f64; 5] = [1.2, 100.0 / 110.0, 1.001, 0.9, 2.0];
    let geomean = ratios.iter().product::<f64>().powf(0.2);
    assert_eq!(json!([answer["geomean"]["old"], answer["paired"]]), json!([1.0, false]));
    assert_near(&answer["geomean"]["new"], geomean, 1e-12);
    let harmonic_mean = 5.0 / ratios.map(f64::recip).iter().sum::<f64>();
    assert_near(&answer["harmonic_mean"]["new"], harmonic_mean, 1e-12);
    assert_near(&answer["systems"][1]["per_cost"], geomean / 1.25, 1e-12);
    assert_near(&lab.json("analyze table.csv --base new")["geomean"]["old"], 1.0 / geomean, 1e-12);

    let page = lab.run(&format!("{line} --format html")).stdout;
    assert!(page.contains("&lt;b&gt;lonely|") && !page.contains("<b>"));
    assert_has(&lab.run(&format!("{line} --format md")).stdout, "\\<b\\>lonely\\|");
    assert_has(&lab.error(2, "analyze table.csv -o table.csv"), "would overwrite");
    assert_has(&lab.error(2, "analyze table.csv --base nwe"), "one of: old, new");
}

#[test]
fn each_filter_takes_out_only_its_own() {
    let lab = Lab::bare();
    lab.file("table.csv", TABLE);
    let shown = |options: &str| {
        let answer = lab.json(&format!("analyze table.csv {options}"));
        let mut names = column(&answer["results"], "benchmark");
        names.dedup();
        names.join(" ").replace("disk - Read", "disk").replace("<b>lonely|", "lonely")
    };
    assert_eq!(shown("--hide-noisy"), "disk build steady once crash lonely selftest");
    assert_eq!(shown("--hide-incomplete"), "disk build steady shaky once selftest");
    assert_eq!(shown("--hide-little-changed=15%"), "disk once crash selftest");
    assert_eq!(shown("--only DISK --only s --except self --except cra"), "disk steady shaky");
    let geomean =
        |options: &str| lab.json(&format!("analyze table.csv {options}"))["geomean"].take();
    assert_eq!(geomean("--hide-little-changed"), geomean(""));
}

#[test]
fn variants_are_compared_within_each_machine_and_an_outlier_can_be_dropped() {
    let lab = Lab::bare();
    let mut csv = "system,benchmark,unit,better,value\n".to_owned();
    for (system, level) in
        [("Xeon: On", 100.0), ("Xeon: Off", 110.0), ("Epyc: Off", 400.0), ("Epyc: On", 500.0)]
    {
        for step in [-0.002, -0.001, 0.0, 0.001, 0.002, 5.0] {
            csv += &format!("{system},t,ops/s,higher,{}\n", level * (1.0 + step));
        }
    }
    lab.file("colons.csv", &csv.replace(": Off", ": mitigations: off"));
    assert_eq!(lab.json("analyze colons.csv")["results"][3]["base"], "Epyc: On");
    lab.file("runs.csv", &csv);
    let results = lab.json("analyze runs.csv")["results"].take();
    assert_eq!(column(&results, "verdict"), ["null", "inconclusive", "null", "inconclusive"]);
    let answer = lab.json("analyze runs.csv --drop-outliers");
    let results = &answer["results"];
    assert_eq!(column(results, "base"), ["Xeon: On", "Xeon: On", "Epyc: On", "Epyc: On"]);
    assert_eq!(column(results, "verdict"), ["null", "improvement", "null", "regression"]);
    assert_eq!(results[0]["n"], 5);
    assert_near(&answer["geomean"]["Epyc: Off"], 0.8, 1e-9);
    assert_near(&lab.json("analyze runs.csv --base Off")["geomean"]["Epyc: On"], 1.25, 1e-9);
    assert_near(&lab.json("analyze runs.csv --across")["geomean"]["Epyc: On"], 5.0, 1e-9);
}

#[test]
fn lkps_directories_are_read_and_a_second_difference_gets_a_warning() {
    let lab = Lab::bare();
    let case = "result/hackbench/pipe-50%/box/debian/defconfig";
    let matrix = json!({"hackbench.throughput": [100, 101, 99, 0], "vmstat.cs": [5, 6, 7, 8], "last_state.is_incomplete_run": [0, 0, 0, 1]});
    lab.file(&format!("{case}/gcc-12/v6.1/matrix.json"), &matrix.to_string());
    for (run, value) in [90, 91, 89].into_iter().enumerate() {
        let stats = json!({"hackbench.throughput": value});
        lab.file(&format!("{case}/gcc-13/v6.2/{run}/stats.json"), &stats.to_string());
    }
    let answer = lab.json("analyze result");
    let result = &answer["results"][1];
    assert_eq!(
        json!([result["system"], result["n"], result["verdict"], answer["results"][0]["n"]]),
        json!(["v6.2", 3, "regression", 3])
    );
    assert_eq!(
        answer["systems"][1]["differences"],
        json!({"compiler": "gcc-13", "kernel": "v6.2"})
    );
    assert_says(&answer["warnings"][0], "compiler, kernel");
    let intended = lab.json("analyze result --under-test kernel --under-test compiler");
    assert_eq!(intended["warnings"], json!([]));
    assert_eq!(lab.json("analyze result --all-metrics")["geomean"], answer["geomean"]);

    lab.file(&format!("result/again/{case}/gcc-12/v6.1/matrix.json"), &matrix.to_string());
    assert_has(&lab.error(2, "analyze result"), "are of one kernel and case");
    for (kernel, level) in [("a", 100), ("b", 200)] {
        let runs = [level, level + 1, level + 2];
        let matrix = json!({"fio.write_iops": runs, "fio.write_bw_MBps": runs});
        lab.file(&format!("loose/{kernel}/matrix.json"), &matrix.to_string());
    }
    assert_eq!(lab.json("analyze loose --base a")["systems"][1]["wins"], 1);
}

#[test]
fn stored_pairs_keep_their_verdict_and_an_export_of_them_is_unpaired() {
    let lab = Lab::scripted();
    lab.repository.commit("slow", 100);
    let compared = lab.json(&format!("compare v1.0 HEAD {SCRIPTED}"));
    let stored = lab.json(&format!("analyze --request {}", compared["request"]));
    assert_eq!(stored["paired"], true);
    assert_eq!(stored["results"][1]["verdict"], "regression");
    assert_eq!(stored["results"][1]["change_pct"], compared["results"][0]["change_pct"]);
    let reversed = lab.json("analyze --kernel HEAD --kernel v1.0")["results"][1].take();
    assert_eq!(json!([reversed["paired"], reversed["verdict"]]), json!([true, "improvement"]));
    assert_near(&reversed["change_pct"], 10.0, 0.01);
    let by_kernels = lab.json("analyze --kernel v1.0 --kernel HEAD");
    assert_eq!(by_kernels["results"][1]["mean"], stored["results"][1]["mean"]);

    lab.json("export -o all.json");
    let exported = lab.json("analyze all.json");
    assert_eq!(exported["paired"], false);
    assert_eq!(exported["results"][1]["mean"], stored["results"][1]["mean"]);
    assert_has(&lab.error(2, "analyze --request 99"), "99");
    assert_has(&lab.error(2, "analyze"), "nothing to analyse");
    fs::remove_file(lab.repository.path.join("all.json")).unwrap();
    assert_has(&lab.error(2, "analyze all.json"), "all.json");
}
