//! A finding, as a summary's readers may know it.

use serde::Serialize;
use serde_json::{Value, json};
use slowhound_model::finding::{Event, Kind, Mainline, Patch, Shown, State, StoredFinding};
use slowhound_model::request::MetricResult;
use slowhound_model::text::{format, short_hash};
use slowhound_stats::CommitId;

use super::cycle::{Cycle, Stage};
use crate::document::Cell;
use crate::letter::view_of;

/// These may tell of private trees and of who wrote to the lab.
const PRIVATE_KEYS: [&str; 7] =
    ["checks", "history", "reason", "fixes", "hashes", "request", "failure"];

pub struct Entry {
    pub stored: StoredFinding,
    /// Such as `next:master`.
    pub found_in: String,
    pub found_against: Option<String>,
    /// As it was at the very first sighting.
    pub mainline: Option<Mainline>,
    pub link: Option<String>,
    pub waiting_fixes: Vec<WaitingFix>,
    pub is_restricted: bool,
}

#[derive(Serialize)]
pub struct WaitingFix {
    pub commit: Option<CommitId>,
    pub subject: Option<String>,
    /// Such as "in next:master".
    pub place: String,
    pub recovered_pct: Option<f64>,
}

impl WaitingFix {
    pub(super) fn text(&self) -> String {
        let effect = match self.recovered_pct.map(f64::round) {
            None => "not measured".to_owned(),
            Some(..=0.0) => "takes nothing back".to_owned(),
            Some(percent) => format!("takes back {percent}%"),
        };
        let name = named(self.commit.as_ref(), self.subject.as_deref());
        format!("{name}, {}: {effect}", self.place)
    }
}

fn named(commit: Option<&CommitId>, subject: Option<&str>) -> String {
    match (commit.map(short_hash), subject) {
        (Some(commit), Some(subject)) => format!("{commit} (\"{subject}\")"),
        (Some(commit), None) => commit.to_owned(),
        (None, subject) => format!("\"{}\"", subject.unwrap_or_default()),
    }
}

impl Entry {
    pub(super) fn result(&self) -> Option<&MetricResult> {
        self.stored.finding.shown.result()
    }

    pub(super) fn is_gain(&self) -> bool {
        self.stored.finding.kind() == Kind::Improvement
    }

    pub(super) fn found_at(&self) -> i64 {
        self.stored.history.first().map_or(0, |entry| entry.0)
    }

    pub(super) fn arrival(&self, cycle: &Cycle) -> Option<Stage> {
        Some(cycle.arrival_of_culprit(&self.stored.lifecycle)?.0)
    }

    /// As a log ratio. A kernel that does not work is worse than any slow one.
    pub(super) fn size(&self) -> f64 {
        self.result().map_or(f64::MAX, |it| it.judgement.step().0.abs())
    }

    /// The hash under which the release has it, or else its newest.
    fn hash<'a>(&'a self, cycle: &Cycle) -> Option<&'a CommitId> {
        let (lifecycle, found) = (&self.stored.lifecycle, &self.stored.finding.commit()?.hash);
        let newest =
            lifecycle.patches.iter().rfind(|it| !it.is_fix).and_then(|it| it.commits.last());
        let newest = newest.filter(|_| !self.is_restricted).unwrap_or(found);
        Some(cycle.arrival_of_culprit(lifecycle).map_or(newest, |it| it.1))
    }

    pub(super) fn commit(&self, cycle: &Cycle) -> String {
        let (finding, suspect) = (&self.stored.finding, self.stored.finding.shown.suspect());
        match finding.commit() {
            Some(commit) => named(self.hash(cycle), Some(&commit.subject)),
            None if suspect.candidates.len() < 2 => format!("up to {}", short_hash(&suspect.head)),
            None => {
                format!("{} commits up to {}", suspect.candidates.len(), short_hash(&suspect.head))
            }
        }
    }

    pub(super) fn number(&self) -> String {
        format!("#{}", self.stored.id)
    }

    /// Its number, its change and metric or what breaks, these texts, and a link to its report.
    pub(super) fn row(&self, texts: &[&str]) -> Vec<Cell> {
        let mut cells = vec![Cell::from(self.number())];
        cells.extend(match self.result() {
            Some(MetricResult { judgement: it, metric, .. }) => {
                [Cell::judged(format::change(it.change_pct), Some(it.verdict)), metric.into()]
            }
            None => [Cell::default(), self.breakage().into()],
        });
        cells.extend(texts.iter().map(Cell::from));
        cells.push(Cell::link("report", self.link.as_deref()));
        cells
    }

    pub(super) fn title(&self) -> String {
        let what = self
            .result()
            .map(|it| format!("{} {}", format::change(it.judgement.change_pct), it.metric));
        format!("{} ({})", self.number(), what.unwrap_or_else(|| self.breakage()))
    }

    fn breakage(&self) -> String {
        format!("fails to {}", self.stored.finding.kind().word())
    }

    pub(super) fn case(&self) -> &str {
        self.result().map_or("", |it| &it.case)
    }

    pub(super) fn machine(&self) -> String {
        let finding = &self.stored.finding;
        let caveats = [
            (finding.machine.counted && self.result().is_some(), " (path length)"),
            (finding.is_layout_dependent(), " (in one layout of the code)"),
            (finding.is_state_dependent(), " (in one state of the benchmark)"),
        ];
        caveats.iter().filter(|it| it.0).fold(finding.machine.name.clone(), |text, it| text + it.1)
    }

    /// The fixes that do something, or may: that of a breakage is never measured.
    pub(super) fn fixes(&self) -> impl Iterator<Item = &Patch> {
        let is_breakage = self.result().is_none();
        let helps = move |it: &&Patch| it.is_fix && !it.undoes_fix && (is_breakage || it.helps());
        self.stored.lifecycle.patches.iter().filter(helps)
    }

    pub fn subject_of_fix(&self, id: &str) -> Option<&str> {
        self.stored.history.iter().find_map(|entry| match &entry.1 {
            Event::FixSeen { patch, subject, .. } if patch == id => Some(&**subject),
            _ => None,
        })
    }

    pub(super) fn name_of_fix(&self, fix: &Patch, commit: &CommitId) -> String {
        named(Some(commit), self.subject_of_fix(&fix.id))
    }

    /// Such as "merged at v6.13-rc1; fixed by ... at v6.13-rc3".
    pub(super) fn status(&self, cycle: &Cycle) -> String {
        let lifecycle = &self.stored.lifecycle;
        let merge = match (self.arrival(cycle), &lifecycle.merged_in) {
            (Some(0), Some(tag)) if !cycle.is_stable => format!("merged at {tag}"),
            (Some(stage), _) => format!("merged {}", cycle.when(stage)),
            (None, Some(tag)) => format!("merged later, at {tag}"),
            (None, None) if lifecycle.is_merged => "merged later".to_owned(),
            (None, None) => "not merged".to_owned(),
        };
        let arrived = |fix: &Patch| {
            let (stage, commit) = cycle.arrival(fix)?;
            Some(format!("{} {}", self.name_of_fix(fix, commit), cycle.when(stage)))
        };
        let mut fixes: Vec<String> = self.fixes().filter_map(arrived).collect();
        let is_elsewhere = fixes.is_empty() && self.arrival(cycle).is_some();
        if fixes.is_empty() && lifecycle.state == State::Fixed && !self.is_restricted {
            fixes.extend(
                self.fixes().filter_map(|it| Some(self.name_of_fix(it, it.commits.last()?))),
            );
        }
        let by =
            if fixes.is_empty() { String::new() } else { format!(" by {}", fixes.join(" and ")) };
        let fate = match lifecycle.state {
            State::Open if self.is_gain() && by.is_empty() => return merge,
            State::Open if by.is_empty() => "open".to_owned(),
            State::Open if self.is_gain() => format!("partly undone{by}"),
            State::Open if self.result().is_none() => format!("open, with an unproven fix{by}"),
            State::Open => format!("open, partly fixed{by}"),
            State::Fixed if lifecycle.may_have_moved() => {
                "closed, since the culprit costs nothing now, but its loss may have moved"
                    .to_owned()
            }
            State::Fixed if is_elsewhere && !by.is_empty() => {
                format!("fixed{by}, which {} lacks", cycle.release)
            }
            State::Fixed => format!("fixed{by}"),
            State::Accepted if !self.is_restricted => {
                format!("accepted: {}", lifecycle.reason.as_deref().unwrap_or_default())
            }
            State::Dropped if self.is_gain() && self.arrival(cycle).is_some() => {
                format!("undone{by}")
            }
            other => other.word().to_owned(),
        };
        format!("{merge}; {fate}")
    }

    pub(super) fn response(&self) -> &'static str {
        let author = self.stored.finding.commit().map_or("", |commit| &commit.author_email);
        let is_authors = |event: &Event| matches!(event, Event::Replied { sender, .. } if sender.eq_ignore_ascii_case(author));
        match self.stored.lifecycle.has_response {
            true if self.stored.history.iter().any(|entry| is_authors(&entry.1)) => {
                "the author replied"
            }
            true => "others replied, but not the author",
            false => "no reply",
        }
    }

    /// Why no commit is named.
    pub(super) fn obstacle(&self) -> &str {
        match &self.stored.finding.shown {
            Shown::Loss(loss) => &loss.reason,
            _ => "the commits between could not be told apart",
        }
    }

    /// As in `findings`, with what the cycle adds.
    pub(super) fn json(&self, cycle: &Cycle) -> Value {
        let mut json = json!(view_of(&self.stored));
        if self.is_restricted {
            PRIVATE_KEYS.iter().for_each(|&key| json[key] = Value::Null);
        }
        json["commit"] = json!(self.hash(cycle));
        json["status"] = json!(self.status(cycle));
        json["found_at"] = json!(self.found_at());
        json["found_in"] = json!(self.found_in);
        json["base"] = json!(self.found_against);
        json["link"] = json!(self.link);
        if let Some(stage @ 1..) = self.arrival(cycle) {
            json["merged"] = json!(true);
            json["merged_in"] = json!(cycle.tag_at(stage).map(|tag| &tag.name));
        }
        json
    }
}
