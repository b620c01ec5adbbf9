//! What the release manager has to decide on, and what is new since the last candidate.

use chrono::TimeDelta;
use serde_json::{Value, json};
use slowhound_model::finding::{Event, State, is_recovered};
use slowhound_model::text::format;
use slowhound_stats::{Judgement, Verdict, log_of, percent_of};

use super::comparison::{Comparison, Row, json_of};
use super::cycle::Cycle;
use super::entry::Entry;
use super::facts::Summary;
use crate::document::{Cell, Document, Grid, Layout};

pub struct Decisions<'a> {
    summary: &'a Summary,
    comparisons: &'a [Comparison<'a>],
    /// Worst first.
    open: Vec<&'a Entry>,
    without_culprit: Vec<&'a Entry>,
    /// Losses between the tags that no finding covers.
    unexplained: Vec<(&'a Comparison<'a>, &'a Row<'a>)>,
}

impl Entry {
    /// A fix leaves the question open for a release that lacks it.
    pub fn needs_decision(&self, cycle: &Cycle, min_effect_pct: f64) -> bool {
        let lifecycle = &self.stored.lifecycle;
        let left = cycle.share_at(cycle.tip_stage(), lifecycle);
        let is_left = self.result().map(|it| !is_recovered(left, &it.judgement, min_effect_pct));
        let is_undecided = match lifecycle.state {
            State::Open => is_left != Some(false) || !cycle.is_stable,
            State::Fixed if lifecycle.is_owners_word => false,
            State::Fixed => {
                let lacks_a_fix = self.fixes().any(|fix| cycle.arrival(fix).is_none());
                lacks_a_fix
                    && is_left
                        .unwrap_or_else(|| self.fixes().all(|fix| cycle.arrival(fix).is_none()))
            }
            _ => false,
        };
        is_undecided && !self.is_gain() && self.arrival(cycle).is_some()
    }

    /// What the newest tag has of its change. None for a breakage, and for what came after that tag.
    fn left_pct(&self, cycle: &Cycle) -> Option<f64> {
        let share = cycle.share_at(cycle.tags.len(), &self.stored.lifecycle).max(0.0);
        let result = self.result().filter(|_| self.arrival(cycle) <= Some(cycle.tags.len()))?;
        let Judgement { change_pct, floor, .. } = result.judgement;
        Some(if floor.is_absolute() {
            share * change_pct
        } else {
            percent_of(share * log_of(change_pct))
        })
    }
}

impl<'a> Decisions<'a> {
    pub fn of(summary: &'a Summary, comparisons: &'a [Comparison<'a>]) -> Self {
        let cycle = &summary.cycle;
        let is_undecided = |it: &&Entry| it.needs_decision(cycle, summary.min_effect_pct);
        let mut all: Vec<&Entry> = summary.entries.iter().filter(is_undecided).collect();
        let size = |it: &Entry| it.size() * cycle.share_at(cycle.tip_stage(), &it.stored.lifecycle);
        all.sort_by(|one, other| size(other).total_cmp(&size(one)));
        let (open, without_culprit): (Vec<&Entry>, _) = all
            .into_iter()
            .partition(|it| it.stored.finding.commit().is_some() || it.result().is_none());
        // A loss that the owner has ruled on needs no second decision.
        let searched = summary.entries.iter().filter(|it| it.stored.finding.is_without_culprit());
        let searched: Vec<&Entry> = searched.filter(|it| it.arrival(cycle) > Some(0)).collect();
        let is_open = |(on, row): &(&Comparison, &Row)| {
            let is_it = |it: &&Entry| {
                it.stored.finding.machine.name == on.machine && it.case() == row.change.case.name
            };
            let is_loss = row
                .unexplained_pct
                .is_some_and(|left| left * row.change.result.better.sign() < 0.0);
            is_loss && !searched.iter().any(is_it)
        };
        let rows = comparisons.iter().flat_map(|on| on.rows.iter().map(move |row| (on, row)));
        let mut unexplained: Vec<_> = rows.filter(is_open).collect();
        let size = |row: &Row| log_of(row.unexplained_pct.unwrap_or(0.0)).abs();
        unexplained.sort_by(|one, other| size(other.1).total_cmp(&size(one.1)));
        Self { summary, comparisons, open, without_culprit, unexplained }
    }

    pub fn entries(&self) -> impl Iterator<Item = &'a Entry> {
        self.open.iter().chain(&self.without_culprit).copied()
    }

    pub fn headline(&self) -> String {
        let open = format::count(self.open.len(), "open regression");
        let owed = self.summary.owed.iter().filter(|it| it.may_be_loss).count();
        match (self.open.len(), self.without_culprit.len() + self.unexplained.len()) {
            (_, 0) if owed > 0 => format!("{open}, {owed} owed"),
            (0, 0) => "no open regression".to_owned(),
            (_, 0) => open,
            (_, others) => format!("{open}, {others} without a culprit"),
        }
    }

    pub fn write(&self, document: &mut Document, json: &mut Value) {
        let cycle = &self.summary.cycle;
        document.heading("What needs a decision");
        document.subheading("Merged and still open");
        document.table_or(self.table_of_open(), "No regression with a known culprit is open.");
        document.subheading("Losses without a culprit");
        document.table_or(self.table_without_culprit(), "None.");
        if !self.summary.owed.is_empty() {
            document.subheading("Owed: differences that the lab is still searching");
            document.table_or(self.table_of_owed(), "");
        }
        let (since, news) =
            (&cycle.tag_at(cycle.previous_stage()).unwrap_or(&cycle.base).name, self.news());
        document.subheading(format!("Since {since}"));
        document.list_or(&news, "Nothing has changed.");

        let latest = self
            .comparisons
            .iter()
            .flat_map(|on| on.latest.iter().map(|it| json_of(it, on.machine)));
        json["open"] = self.open.iter().map(|it| self.json_of(it)).collect();
        json["without_culprit"] = self.without_culprit.iter().map(|it| self.json_of(it)).collect();
        json["owed"] = json!(self.summary.owed);
        json["since"] = json!({ "tag": since, "news": news, "changes": latest.collect::<Value>() });
    }

    fn days_since(&self, entry: &Entry) -> usize {
        TimeDelta::seconds(self.summary.now - entry.found_at()).num_days().max(0) as usize
    }

    fn age(&self, entry: &Entry) -> String {
        match self.days_since(entry) {
            0 => "under a day".to_owned(),
            days => format::count(days, "day"),
        }
    }

    /// The finding's metric between the tags, where other commits have their share too.
    fn row_of(&self, entry: &Entry) -> Option<(&Comparison<'a>, &Row<'a>)> {
        let (result, machine) = (entry.result()?, &entry.stored.finding.machine.name);
        let on = self.comparisons.iter().find(|it| it.machine == machine)?;
        let is_it = |row: &&Row| {
            (&row.change.case.name, &row.change.result.metric) == (&result.case, &result.metric)
        };
        Some((on, on.rows.iter().find(is_it)?))
    }

    fn size_now(&self, entry: &Entry) -> String {
        let cycle = &self.summary.cycle;
        let newest = &cycle.tags.last().unwrap_or(&cycle.base).name;
        let own = match entry.left_pct(cycle) {
            Some(left) => format!("{} at {newest}", format::change(left)),
            None if entry.result().is_some() => return format!("not in {newest} yet"),
            None => return String::new(),
        };
        // Both ends have a culprit that is older than the base.
        let whole =
            self.row_of(entry).filter(|_| entry.arrival(cycle) > Some(0)).map(|(on, row)| {
                let change = format::change(row.change.pct);
                format!("; in all, {change} from {} to {}", cycle.base.name, on.tag.name)
            });
        own + &whole.unwrap_or_default()
    }

    fn table_of_open(&self) -> Grid {
        let headings = [
            "", ">change", "metric", "commit", "case", "machine", "status", "age", "response",
            "size now", "fix", "report",
        ];
        let (cycle, mut grid) = (&self.summary.cycle, Grid::new(Layout::Records(3), &headings));
        for entry in &self.open {
            let fixes: Vec<String> = entry.waiting_fixes.iter().map(|fix| fix.text()).collect();
            grid.row(entry.row(&[
                &entry.commit(cycle),
                entry.case(),
                &entry.machine(),
                &entry.status(cycle),
                &self.age(entry),
                entry.response(),
                &self.size_now(entry),
                &if fixes.is_empty() { "none is waiting".to_owned() } else { fixes.join("; ") },
            ]));
        }
        grid
    }

    fn table_of_owed(&self) -> Grid {
        let headings = ["", ">unexplained", "case", "machine", "where", "why", "next search"];
        let mut grid = Grid::new(Layout::Records(3), &headings);
        for it in &self.summary.owed {
            let (id, next) =
                (format!("owed {}", it.id), format!("{} UTC", format::time(it.retry_at)));
            grid.row([&id, &it.change(), &it.case, &it.machine, &it.range(), &it.reason, &next]);
        }
        grid
    }

    fn table_without_culprit(&self) -> Grid {
        let headings =
            ["", ">change", "metric", "case", "machine", "range", "why", "age", "report"];
        let (cycle, mut grid) = (&self.summary.cycle, Grid::new(Layout::Records(3), &headings));
        for entry in &self.without_culprit {
            let (machine, range, age) = (entry.machine(), entry.commit(cycle), self.age(entry));
            grid.row(entry.row(&[entry.case(), &machine, &range, entry.obstacle(), &age]));
        }
        for (on, Row { change, unexplained_pct, findings }) in &self.unexplained {
            let why = match findings[..] {
                [] => "no bisection has explained it".to_owned(),
                _ => format!("it is what the findings leave of {}", format::change(change.pct)),
            };
            let size = Cell::judged(
                format::change(unexplained_pct.unwrap_or(change.pct)),
                Some(Verdict::Regression),
            );
            let range = format!("{}..{}", cycle.base.name, on.tag.name);
            let texts = [&*change.result.metric, &change.case.name, on.machine, &range, &why]
                .map(Cell::from);
            grid.row([Cell::default(), size].into_iter().chain(texts));
        }
        grid
    }

    fn news(&self) -> Vec<String> {
        let (cycle, mut news) = (&self.summary.cycle, Vec::new());
        for entry in &self.summary.entries {
            let own = news_of(entry, cycle);
            news.extend(
                (!own.is_empty()).then(|| format!("{}: {}.", entry.title(), own.join("; "))),
            );
        }
        // Against the base, these are the comparison over again.
        for on in self.comparisons.iter().filter(|_| cycle.previous_stage() > 0) {
            for it in &on.latest {
                let (metric, case, machine) = (&it.result.metric, &it.case.name, on.machine);
                let (change, verdict) = (format::change(it.pct), it.verdict.word());
                let how = if it.is_paired { "" } else { ", not paired" };
                news.push(format!("{metric} in {case} on {machine}: {change} ({verdict}{how})."));
            }
        }
        news
    }

    fn json_of(&self, entry: &Entry) -> Value {
        let mut json = entry.json(&self.summary.cycle);
        json["age_days"] = json!(self.days_since(entry));
        json["response"] = json!(entry.response());
        json["left_pct"] = json!(entry.left_pct(&self.summary.cycle));
        json["release_change_pct"] = json!(self.row_of(entry).map(|it| it.1.change.pct));
        json["waiting_fixes"] = json!(entry.waiting_fixes);
        json
    }
}

/// What has become of a merged finding since the tag before the tip.
fn news_of(entry: &Entry, cycle: &Cycle) -> Vec<String> {
    let (stage, mut news) = (cycle.previous_stage(), Vec::new());
    let (Some(arrival), Some(tag)) = (entry.arrival(cycle), cycle.tag_at(stage)) else {
        return news;
    };
    news.extend((entry.found_at() > tag.time).then(|| "found".to_owned()));
    news.extend((arrival > stage).then(|| "merged".to_owned()));
    for fix in entry.fixes() {
        let new = cycle.arrival(fix).filter(|it| it.0 > stage);
        let what = if entry.is_gain() { "undone by" } else { "got the fix" };
        news.extend(new.map(|it| format!("{what} {}", entry.name_of_fix(fix, it.1))));
    }
    let last_move = entry.stored.history.iter().rfind(|it| matches!(it.1, Event::Moved { .. }));
    // A fix is measured after it has come in, which may have been before the tag.
    let is_told = entry.fixes().any(|fix| cycle.arrival(fix).is_some());
    match (last_move.filter(|it| it.0 > tag.time), entry.stored.lifecycle.state) {
        (None, _) => {}
        (_, State::Fixed | State::Dropped) if is_told => {}
        (_, State::Fixed) if entry.stored.lifecycle.may_have_moved() => {
            news.push("closed, though its loss may have moved".to_owned())
        }
        (_, State::Fixed) if entry.fixes().next().is_none() => news.push("fixed".to_owned()),
        (_, State::Fixed) => news.push(format!("fixed, but not in {}", cycle.release)),
        (_, State::Open) => news.push("reopened".to_owned()),
        (_, state) => news.push(state.word().to_owned()),
    }
    news
}
