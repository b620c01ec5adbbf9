//! The tables about bisection. Each row changes one thing about the usual scenario.

use slowhound_stats::bisect::Graph;

use crate::data::Data;
use crate::noise::Noise;
use crate::ours::{self, Effort};
use crate::peers::{self, FIXED_BOOTS};
use crate::pinpoint::pinpoint;
use crate::scenario::{Kind, Leads, Outcome, Problem, Scenario};
use crate::trials::{Table, Trials, mean, percent, quantile, upper_bound};

/// Rare mistakes are counted over this many times the trials.
const FOR_MISTAKES: usize = 6;

type Row<'a> = (String, Scenario<'a>);

pub fn print(trials: &Trials, data: Option<&Data>) {
    let line = |length: usize| {
        Graph::sketch(&(1..=length).map(|n| format!("{n}:{} ", n - 1)).collect::<String>())
    };
    let [short, graph, long] = [64, 1024, 16_384].map(line);
    let usual = Scenario {
        graph: &graph,
        steps: &[2.0],
        planted_in: Kind::Plain,
        noise: Noise::Normal,
        layout_noise: 0.0,
        varies_layouts: false,
        reverts_apply: true,
        build: 3.0,
        unbuildable: 0.0,
        idle: 0.0,
        machines: 1,
        is_cold: false,
        leads: None,
    };
    let real = data.map_or(&[][..], |data| &data.graphs);
    let mut rows = vec![row("d = 0.5", Scenario { steps: &[0.5], ..usual })];
    rows.extend(steps(usual));
    rows.extend(noises(usual, data));
    let unforeseen = Noise::UNFORESEEN.map(|(name, noise)| row(name, Scenario { noise, ..usual }));
    rows.extend(unforeseen.clone());
    rows.extend(
        [("line of 64", &short), ("line of 16,384", &long)]
            .map(|(name, graph)| row(name, Scenario { graph, ..usual })),
    );
    let linux = ["Linux, 3,260 commits", "Linux, 11,371 commits"].into_iter().zip(real);
    rows.extend(linux.map(|(name, graph)| row(name, Scenario { graph, ..usual })));
    let merge = |graph| Scenario { graph, planted_in: Kind::Merge, ..usual };
    rows.extend(real.first().map(|graph| row("a merge is the culprit", merge(graph))));
    rows.extend(obstacles(usual));
    let two = |graph| {
        row("two culprits in Linux, 2 + 2", Scenario { graph, steps: &[2.0, 2.0], ..usual })
    };
    rows.extend(real.first().map(two));
    print_beside_peers(trials, data, &rows);

    let cold = Scenario { is_cold: true, ..usual };
    let cold = steps(cold).into_iter().chain(noises(cold, data));
    let mut rows: Vec<Row> =
        cold.map(|(name, scenario)| (format!("cold, {name}"), scenario)).collect();
    rows.extend(
        [1, 4, 16]
            .map(|machines| (format!("machines: {machines}"), Scenario { machines, ..usual })),
    );
    let varied = Scenario { varies_layouts: true, ..usual };
    rows.extend([
        row("layouts varied in vain", varied),
        row("layouts varied, false alert", Scenario { steps: &[], ..varied }),
        row("no revert applies", Scenario { reverts_apply: false, ..usual }),
    ]);
    print_ours(trials, &rows);

    let mut rows = [&steps(usual)[..], &noises(usual, data), &unforeseen].concat();
    // Noise cannot hide a step so large, so these trials would only take time.
    rows.retain(|row| row.1.steps != [8.0]);
    print_mistakes(trials, &rows);
    print_mistakes(trials, &with_leads(usual));
    if let Some(graph) = real.last() {
        print_thinking(trials, Scenario { graph, ..usual });
    }
}

fn row<'a>(name: &str, scenario: Scenario<'a>) -> Row<'a> {
    (name.to_owned(), scenario)
}

fn steps(usual: Scenario) -> Vec<Row> {
    let steps: [(&str, &[f64]); 5] = [
        ("d = 1", &[1.0]),
        ("d = 2", &[2.0]),
        ("d = 4", &[4.0]),
        ("d = 8", &[8.0]),
        ("false alert", &[]),
    ];
    steps.map(|(name, steps)| row(name, Scenario { steps, ..usual })).into()
}

fn noises<'a>(usual: Scenario<'a>, data: Option<&'a Data>) -> Vec<Row<'a>> {
    let others = Noise::all(data).into_iter().skip(1);
    let shapes = others.map(|(name, noise)| row(name, Scenario { noise, ..usual }));
    let layout = |layout_noise| {
        let scenario = Scenario { layout_noise, varies_layouts: true, ..usual };
        (format!("layout noise {layout_noise}"), scenario)
    };
    shapes.chain([0.25, 0.5, 1.0].map(layout)).collect()
}

fn with_leads(usual: Scenario) -> Vec<Row> {
    let steps: [(&str, &[f64]); 3] = [("d = 2", &[2.0]), ("d = 16", &[16.0]), ("no change", &[])];
    let kinds = [("right", Leads::Right), ("misleading", Leads::Misleading)];
    let all = kinds.into_iter().flat_map(|kind| steps.map(|steps| (kind, steps)));
    let row = |((kind, leads), (size, steps))| {
        (
            format!("{kind} leads, {size}"),
            Scenario { steps, leads: Some(leads), is_cold: true, ..usual },
        )
    };
    all.filter(|(kind, steps)| kind.1 == Leads::Misleading || !steps.1.is_empty())
        .map(row)
        .collect()
}

fn obstacles(usual: Scenario) -> Vec<Row> {
    vec![
        row("build costs 0.5", Scenario { build: 0.5, ..usual }),
        row("build costs 20", Scenario { build: 20.0, ..usual }),
        row("5% unbuildable", Scenario { unbuildable: 0.05, ..usual }),
        row("20% unbuildable", Scenario { unbuildable: 0.2, ..usual }),
        row("half the commits idle", Scenario { idle: 0.5, ..usual }),
        row("the culprit seems idle", Scenario { idle: 0.5, planted_in: Kind::Idle, ..usual }),
        row("two culprits, 2 + 2", Scenario { steps: &[2.0, 2.0], ..usual }),
        row("two culprits, 2.8 + 1.2", Scenario { steps: &[2.8, 1.2], ..usual }),
        row("three culprits of 2", Scenario { steps: &[2.0, 2.0, 2.0], ..usual }),
        row("six culprits of 4", Scenario { steps: &[4.0; 6], ..usual }),
        row("a loss of 4, half mended", Scenario { steps: &[4.0, -2.0], ..usual }),
    ]
}

fn efforts(trials: &Trials, seed: &str, count: usize, scenario: Scenario) -> Vec<Effort> {
    trials.run(seed, count, |rng| ours::bisect(Problem::new(scenario, rng)))
}

fn cell(outcomes: &[Outcome]) -> String {
    let (right, wrong) = (percent(outcomes, |it| it.is_right), percent(outcomes, |it| it.is_wrong));
    format!("{:.0} / {right:.1} / {wrong:.1}", mean(outcomes, |it| it.cost))
}

fn print_beside_peers(trials: &Trials, data: Option<&Data>, rows: &[Row]) {
    let headings = [
        "",
        "slowhound",
        "its revert",
        "fixed N",
        "per-step SPRT",
        "Pinpoint, verified",
        "LKP's rule",
    ];
    let mut table = Table::new("Beside the peers: mean cost / % right / % wrong", &headings);
    for (name, scenario) in rows.iter().filter(|row| trials.wants(&row.0)) {
        let run = |method: &(dyn Fn(Problem) -> Outcome + Sync)| {
            trials.run(name, trials.count, |rng| method(Problem::new(*scenario, rng)))
        };
        let mut best: (usize, Vec<Outcome>, f64) = (0, Vec::new(), -1.0);
        for boots in FIXED_BOOTS {
            let outcomes = run(&|problem| peers::fixed(problem, boots));
            let right = percent(&outcomes, |it| it.is_right);
            if right > best.2 {
                best = (boots, outcomes, right);
            }
            if right >= 99.0 {
                break;
            }
        }
        let efforts = efforts(trials, name, trials.count, *scenario);
        let revert = format!("{:.0}", mean(&efforts, |it| it.revert_cost));
        let cells = [
            format!("**{}**", cell(&efforts.into_iter().map(|it| it.outcome).collect::<Vec<_>>())),
            revert,
            format!("N={}: {}", best.0, cell(&best.1)),
            cell(&run(&peers::sequential)),
            data.map_or("-".into(), |data| {
                cell(&run(&|problem| pinpoint(problem, &data.pinpoint)))
            }),
            cell(&run(&peers::lkp)),
        ];
        table.row(name, cells);
    }
}

fn print_ours(trials: &Trials, rows: &[Row]) {
    let headings = [
        "",
        "mean cost / % right / % wrong",
        "% wrong but labelled layout-dependent",
        "95th percentile of cost",
        "mean time",
    ];
    let mut table = Table::new("In other labs", &headings);
    for (name, scenario) in rows.iter().filter(|row| trials.wants(&row.0)) {
        let efforts = efforts(trials, name, trials.count, *scenario);
        let time = mean(&efforts, |it| it.time);
        let labelled = percent(&efforts, |it| it.is_labelled && it.outcome.is_wrong);
        let outcomes: Vec<Outcome> = efforts.into_iter().map(|it| it.outcome).collect();
        let dear = quantile(outcomes.iter().map(|it| it.cost).collect(), 0.95);
        table.row(
            name,
            [cell(&outcomes), format!("{labelled:.1}"), format!("{dear:.0}"), format!("{time:.1}")],
        );
    }
}

fn print_mistakes(trials: &Trials, rows: &[Row]) {
    let headings = ["", "trials", "wrong", "95% upper bound", "right", "mean cost"];
    let mut table = Table::new("Wrong blame", &headings);
    let mut row = |name: &str, efforts: &[Effort]| {
        let wrong = efforts.iter().filter(|it| it.outcome.is_wrong).count();
        let cells = [
            efforts.len().to_string(),
            wrong.to_string(),
            format!("{:.3}%", upper_bound(wrong, efforts.len())),
            format!("{:.1}%", percent(efforts, |it| it.outcome.is_right)),
            format!("{:.1}", mean(efforts, |it| it.outcome.cost)),
        ];
        table.row(name, cells);
    };
    let mut all = Vec::new();
    for (name, scenario) in rows {
        let seed = format!("wrong blame, {name}");
        if trials.wants(&seed) {
            let efforts = efforts(trials, &seed, FOR_MISTAKES * trials.count, *scenario);
            row(name, &efforts);
            all.extend(efforts);
        }
    }
    if !all.is_empty() {
        row("all", &all);
    }
}

fn print_thinking(trials: &Trials, scenario: Scenario) {
    const NAME: &str = "own time";
    if trials.wants(NAME) {
        let one = |number: usize| ours::bisect(Problem::new(scenario, trials.rng(NAME, number)));
        let times = (0..50).flat_map(|number| one(number).thinking);
        let times: Vec<f64> = times.map(|time| 1000.0 * time.as_secs_f64()).collect();
        let figures =
            [mean(&times, |&time| time), quantile(times.clone(), 0.99), quantile(times, 1.0)];
        let mut table =
            Table::new("Own time for a probe, in ms", &["", "mean", "99th percentile", "longest"]);
        table.row("Linux, 11,371 commits", figures.map(|figure| format!("{figure:.1}")));
    }
}
