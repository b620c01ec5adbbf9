//! The tables about comparing two kernels.

use rand::rngs::StdRng;
use slowhound_model::request::{Answer, Boot, Facts, Kernel, Question, Run, TaskEnd, Work};
use slowhound_model::samples;
use slowhound_model::suite::Reading;
use slowhound_planner::plan::answer_of;
use slowhound_planner::plan::simulation::{World, simulate};
use slowhound_stats::{Verdict, percent_of};

use crate::data::Data;
use crate::noise::{Machine, Noise, WIDTH};
use crate::ours::{boot_of, metric_of};
use crate::peers::{is_distant, stands_out};
use crate::trials::{Table, Trials, mean, percent, upper_bound};

/// For the many metrics: so many cases, with so many metrics each.
const MANY: (usize, usize) = (20, 10);

/// Each metric scatters by itself, which gives chance the most tries.
struct Lab<'a> {
    /// By case and metric.
    machines: Vec<Vec<Machine<'a>>>,
    step: f64,
}

impl World for Lab<'_> {
    fn perform(&mut self, _: usize, work: &Work) -> (TaskEnd, Vec<Boot>, f64) {
        let Work::Boot { kernels, cases, .. } = work else {
            return (TaskEnd::Built, Vec::new(), 0.0);
        };
        let boot = |kernel: &Kernel| {
            let level = if kernel.commit() == Some(&"0".into()) { 0.0 } else { self.step };
            let run = |case: &String| {
                let machines = self.machines[case.parse::<usize>().unwrap()].iter_mut().enumerate();
                let metrics =
                    machines.map(|(number, machine)| metric_of(number, level + machine.boot()));
                Run { case: case.clone(), reading: Reading::of(metrics.collect()) }
            };
            boot_of(kernel, cases.iter().map(run).collect())
        };
        (TaskEnd::Booted, kernels.iter().map(boot).collect(), 2.0)
    }
}

fn compare(noise: Noise, step: f64, (cases, metrics): (usize, usize), rng: &mut StdRng) -> Answer {
    let names: Vec<String> = (0..cases).map(|case| case.to_string()).collect();
    let mut request =
        samples::bisection("1:0", &names.iter().map(String::as_str).collect::<Vec<_>>());
    request.question = Question::Compare { ends: request.ends().unwrap().clone() };
    let machines = (0..cases).map(|_| (0..metrics).map(|_| Machine::new(noise, rng)).collect());
    let (mut lab, mut facts) = (Lab { machines: machines.collect(), step }, Facts::default());
    simulate(&request, &mut facts, &mut lab, rng).unwrap();
    answer_of(&request, &facts)
}

pub fn print(trials: &Trials, data: Option<&Data>) {
    print_one_metric(trials, data);
    let headings = ["", "requests", "with a regression", "95% upper bound"];
    let mut table = Table::new("Identical kernels, 200 metrics", &headings);
    for (name, noise) in Noise::all(data) {
        let seed = format!("200 metrics, {name}");
        if trials.wants(&seed) {
            let alarm = |mut rng| compare(noise, 0.0, MANY, &mut rng).has(Verdict::Regression);
            let alarms =
                trials.run(&seed, trials.count, alarm).into_iter().filter(|&it| it).count();
            let bound = format!("{:.2}%", upper_bound(alarms, trials.count));
            table.row(name, [trials.count.to_string(), alarms.to_string(), bound]);
        }
    }
}

fn print_one_metric(trials: &Trials, data: Option<&Data>) {
    const STEPS: [f64; 4] = [0.0, 1.0, 2.0, 4.0];
    let headings = ["", "d = 0", "d = 1", "d = 2", "d = 4", "intervals that hold the truth"];
    let mut table = Table::new("One metric: % called a regression (mean boots)", &headings);
    let count = 4 * trials.count;
    for (name, noise) in Noise::all(data) {
        let seed = format!("one metric, {name}");
        if !trials.wants(&seed) {
            continue;
        }
        let mut covered = Vec::new();
        let cell = |step: f64| {
            let judge = |mut rng| {
                compare(noise, step, (1, 1), &mut rng).comparison.results.remove(0).judgement
            };
            let judgements = trials.run(&format!("{seed} {step}"), count, judge);
            let truth = percent_of(-WIDTH * step);
            covered.extend(judgements.iter().map(|it| it.interval_pct).map(|[low, high]| {
                low.is_none_or(|low| low <= truth) && high.is_none_or(|high| truth <= high)
            }));
            let flagged = percent(&judgements, |it| it.verdict == Verdict::Regression);
            format!("{flagged:.1} ({:.0})", mean(&judgements, |it| it.boots as f64))
        };
        let cells = STEPS.map(cell);
        table.row(name, cells.into_iter().chain([format!("{:.1}%", percent(&covered, |&it| it))]));
    }
    type Rule = fn(&[f64], &[f64]) -> bool;
    for (name, rule) in
        [("LKP's default rule", stands_out as Rule), ("LKP's distance rule", is_distant)]
    {
        let seed = format!("one metric, {name}");
        let cell = |step: f64| {
            let flags = trials.run(&seed, count, |mut rng| {
                let mut machine = Machine::new(Noise::Normal, &mut rng);
                let [base, head] =
                    [0.0, step].map(|level| [(); 3].map(|()| level + machine.boot()));
                rule(&base, &head)
            });
            format!("{:.1} (6)", percent(&flags, |&it| it))
        };
        if trials.wants(&seed) {
            table.row(&format!("{name}, normal"), STEPS.map(cell).into_iter().chain(["-".into()]));
        }
    }
}
