//! An analysis for people.

use slowhound_model::results::NoResult;
use slowhound_model::text::{self, format};
use slowhound_stats::Verdict;

use super::figures::{Figure, Row, Status};
use super::scores::Tally;
use super::{Analysis, Group, charts};
use crate::document::{Cell, Document, Grid, Layout};

const LONGEST_FACT: usize = 300;

fn or_empty<T>(value: Option<T>, shown: impl FnOnce(T) -> String) -> String {
    value.map(shown).unwrap_or_default()
}

impl Group {
    pub(super) fn warning(&self) -> Option<String> {
        let machine = or_empty(self.machine.as_ref(), |it| format!("On {it}: "));
        Some(machine + self.differences.warning.as_ref()?)
    }

    fn label(&self, system: usize) -> String {
        let is_base = system == 0 && self.systems.len() > 1;
        format!("{}{}", self.variant(system), if is_base { " (base)" } else { "" })
    }
}

impl Analysis {
    /// `lead` names the sources.
    pub fn document(&self, lead: &str) -> Document {
        let mut document = Document::new(&self.title());
        document.paragraph(format!("{lead} {}", self.method()));
        self.add_overview(&mut document);
        if self.groups.iter().any(|it| it.systems.len() > 1 && it.scores.by_suite.len() > 1) {
            document.heading("By suite");
            self.for_each_machine(&mut document, |document, group| {
                document.charts(charts::of_suites(group));
                document.table(suites(group));
            });
        }
        if self.groups.iter().any(|group| !group.scores.rates.is_empty()) {
            document.heading("Harmonic means of rates");
            self.for_each_machine(&mut document, |document, group| document.table(rates(group)));
        }
        document.heading("Results");
        self.for_each_machine(&mut document, |document, group| {
            document.charts(charts::of_changes(group));
            document.table_or(results(group, &group.rows), "No result is left to show.");
        });
        let (heading, each) = charts::of_each_result(&self.groups);
        document.charts_under(Some(heading), each);
        let notes = self.all_notes();
        if !notes.is_empty() {
            document.heading("Notes");
            document.list(notes);
        }
        document
    }

    /// The scores, and what differs between the systems.
    pub fn add_overview(&self, document: &mut Document) {
        self.groups.iter().filter_map(Group::warning).for_each(|it| document.warning(it));
        document.heading("Overall");
        document.charts([charts::overall(&self.groups)]);
        document.table(self.overall());
        document.paragraph(
            "Both means have the base at 100, and higher is better. Wins and losses are against \
             the base, and count only improvements and regressions. A measurement counts once, \
             however many units it has, except in Phoronix's geometric mean.",
        );
        if self.groups.iter().any(|group| group.differences.are_known) {
            document.heading("What differs between the systems");
            self.for_each_machine(document, |document, group| {
                document.table_or(differences(group), "Nothing that the sources tell of.");
            });
        }
    }

    /// For a part of another document: the scores, and the results that have changed.
    pub fn add_in_short(&self, document: &mut Document) {
        self.groups.iter().filter_map(Group::warning).for_each(|it| document.warning(it));
        document.table(self.overall());
        for group in &self.groups {
            let has_changed = |row: &&Row| {
                row.figures.iter().any(|it| it.verdict().is_some_and(Verdict::is_change))
            };
            document.table_or(
                results(group, group.rows.iter().filter(has_changed)),
                "No result is shown to have changed.",
            );
        }
        document.list(self.all_notes());
    }

    fn title(&self) -> String {
        match (&self.groups[..], &self.groups[0].systems[..]) {
            ([_], [only]) => format!("Results of {}", only.name),
            ([_], [base, other]) => format!("{} against {}", other.name, base.name),
            ([_], all) => format!("{} systems against {}", all.len() - 1, all[0].name),
            (all, _) => format!("Variants within each of {} machines", all.len()),
        }
    }

    fn method(&self) -> String {
        let ((paired, all), options) = (self.count_paired(), &self.options);
        let of_pairs = "change, interval and verdict are those of the lab's own pairs of boots, \
            which go by medians.";
        let unpaired = format!(
            "runs were not paired, so whatever else changed between them counts as a difference, \
             and they blame no commit. p is Welch's. A regression or an improvement is at least \
             {}%, and is corrected for the number of results, so that at most {}% of them are \
             expected to be false.",
            options.min_effect_pct,
            (1e8 * options.false_share).round() / 1e6
        );
        match paired {
            0 => format!("These {unpaired}"),
            _ if paired == all => format!("Each {of_pairs}"),
            _ => format!("Where a result is marked as paired, its {of_pairs} The other {unpaired}"),
        }
    }

    pub(super) fn all_notes(&self) -> Vec<String> {
        let mut notes = self.notes.clone();
        let changes = self.rows().flat_map(Row::changes);
        let unjudged = changes.filter(|it| it.p.is_none() && !it.is_paired).count();
        let incomplete = self.groups.iter().map(|group| group.scores.incomplete).sum();
        let counted = [
            (unjudged, "No verdict, since there is no spread to judge by"),
            (incomplete, "In no mean, since some system has no number above zero"),
        ];
        let counted = counted.into_iter().filter(|it| it.0 > 0);
        notes.extend(
            counted.map(|(count, why)| format!("{why}: {}.", format::count(count, "result"))),
        );
        let lacks_cost = |it: &&Group| {
            it.systems[0].cost.is_none() && it.systems.iter().any(|it| it.cost.is_some())
        };
        notes.extend(self.groups.iter().filter(lacks_cost).map(|group| {
            format!("Performance per cost needs the cost of the base, {}.", group.systems[0].name)
        }));
        let mut seen = std::collections::HashSet::new();
        notes.retain(|note| seen.insert(note.clone()));
        notes
    }

    fn for_each_machine(&self, document: &mut Document, add: impl Fn(&mut Document, &Group)) {
        for group in &self.groups {
            group.machine.iter().for_each(|machine| document.subheading(machine));
            add(document, group);
        }
    }

    fn overall(&self) -> Grid {
        let headings =
            [&["machine", "system"][..], &STANDING, &[">cost", ">per cost", ">Phoronix's"]]
                .concat();
        let skipped = usize::from(self.groups[0].machine.is_none());
        let layout = [Layout::Grouped, Layout::Columns][skipped];
        let mut grid = Grid::new(layout, &headings[skipped..]);
        for group @ Group { scores, .. } in &self.groups {
            for (place, system) in group.systems.iter().enumerate() {
                let names = group.machine.clone().into_iter().chain([group.label(place)]);
                let phoronix =
                    |it: f64| if it < 1.0 { format::value(it) } else { format!("{it:.3}") };
                grid.row(names.chain(standing(&scores.overall[place], place)).chain([
                    or_empty(system.cost, |cost| cost.to_string()),
                    or_empty(scores.per_cost[place], format::score),
                    or_empty(scores.of_phoronix[place], phoronix),
                ]));
            }
        }
        grid
    }
}

const STANDING: [&str; 5] = [">geomean", ">95% interval", ">harmonic", ">wins", ">losses"];

fn standing(Tally { score, wins, losses }: &Tally, system: usize) -> [String; 5] {
    let count = |count: &usize| or_empty((system > 0).then_some(count), usize::to_string);
    [
        score.map_or("-".to_owned(), |it| format::score(it.geometric)),
        or_empty(score.and_then(|it| it.interval), format::scores),
        or_empty(*score, |it| format::score(it.harmonic)),
        count(wins),
        count(losses),
    ]
}

fn differences(group: &Group) -> Grid {
    let mut grid = Grid::new(Layout::Grouped, &["what", "system", "value"]);
    for (name, values) in &group.differences.facts {
        for (system, value) in values.iter().enumerate() {
            let value = text::shorten(value.as_deref().unwrap_or("(not told)"), LONGEST_FACT);
            grid.row([name, group.variant(system), &value]);
        }
    }
    grid
}

fn suites(group: &Group) -> Grid {
    let headings = [&["suite", "system"][..], &STANDING].concat();
    let is_pair = group.systems.len() == 2;
    let mut grid = Grid::new(if is_pair { Layout::Columns } else { Layout::Grouped }, &headings);
    let tells = |it: &Tally| it.score.is_some() || it.wins + it.losses > 0;
    for (suite, standings) in group.scores.by_suite.iter().filter(|it| it.1.iter().any(tells)) {
        for (system, own) in standings.iter().enumerate().skip(1) {
            let names =
                [suite.clone(), or_empty((!is_pair).then_some(system), |it| group.label(it))];
            grid.row(names.into_iter().chain(standing(own, system)));
        }
    }
    grid
}

fn rates(group: &Group) -> Grid {
    let mut grid = Grid::new(Layout::Grouped, &["unit", "system", ">harmonic mean"]);
    for (unit, (count, means)) in &group.scores.rates {
        for (system, mean) in means.iter().enumerate() {
            let mean = mean.map_or("-".to_owned(), format::value);
            grid.row([format!("{unit} ({count} results)"), group.label(system), mean]);
        }
    }
    grid
}

fn results<'a>(group: &'a Group, rows: impl IntoIterator<Item = &'a Row>) -> Grid {
    let headings = [
        "benchmark",
        "system",
        ">mean",
        ">SE",
        ">N",
        ">change",
        ">interval",
        ">p",
        ">normalised",
        "verdict",
    ];
    let mut grid = Grid::new(Layout::Grouped, &headings);
    let marks_pairs = group.rows.iter().flat_map(Row::changes).any(|it| !it.is_paired);
    for row in rows {
        for (system, figure @ Figure { estimate, change, .. }) in row.figures.iter().enumerate() {
            let (change, verdict) = (change.as_ref(), figure.verdict());
            let is_marked = marks_pairs && change.is_some_and(|it| it.is_paired);
            let has_others = group.systems.len() > 1;
            grid.row([
                row.benchmark.title().into(),
                group.variant(system).into(),
                estimate.map_or("-".to_owned(), |it| format::value(it.mean)).into(),
                or_empty(estimate.and_then(|it| it.se), format::value).into(),
                or_empty(estimate.and_then(|it| it.n), |n| n.to_string()).into(),
                Cell::judged(or_empty(change.and_then(|it| it.pct), format::change), verdict),
                or_empty(change.and_then(|it| it.interval_pct), format::interval).into(),
                or_empty(change.and_then(|it| it.p), format::chance).into(),
                or_empty(row.normalised(system).filter(|_| has_others), format::score).into(),
                Cell::judged(
                    remark(row, figure) + if is_marked { ", paired" } else { "" },
                    verdict,
                ),
            ]);
        }
    }
    grid
}

fn remark(row: &Row, figure: &Figure) -> String {
    match (&figure.status, &figure.change) {
        (Status::Missing, _) => "missing".to_owned(),
        (Status::Failed(reason), _) if reason.text().is_empty() => "failed".to_owned(),
        (Status::Failed(NoResult::Skipped(reason)), _) => text::shorten(reason, 200),
        (Status::Failed(NoResult::Failed(reason)), _) => {
            format!("failed: {}", text::shorten(reason, 200))
        }
        (Status::Check(word), _) => text::shorten(word, 200),
        (Status::Measured, None) => String::new(),
        (Status::Measured, Some(_)) if row.benchmark.better.is_none() => {
            "none: no direction".to_owned()
        }
        (Status::Measured, Some(it)) => {
            it.verdict.map_or("none: no spread", Verdict::word).to_owned()
        }
    }
}
