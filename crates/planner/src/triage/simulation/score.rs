//! Holds what the lab finds and mails against the truth.

use slowhound_model::account::{Entry, Standing};
use slowhound_model::finding::{Finding, Kind, News, Patch, Shown, State, StoredFinding};
use slowhound_model::id::{FindingId, RequestId};
use slowhound_model::refs::Named;
use slowhound_model::request::{Culprit, FailureKind};
use slowhound_model::ticket::{TicketOutcome, Trigger};
use slowhound_stats::{CommitId, Verdict, log_of};

use super::history::{Deed, place};
use super::lab::Model;
use super::tally::{Fault, Score};
use super::truth::case_of;
use super::year::{CASES, DAY, MIN_EFFECT_PCT};

/// In commits.
const NEAR: usize = 10;

fn regressions(findings: &[StoredFinding]) -> impl Iterator<Item = &StoredFinding> {
    findings.iter().filter(|it| it.finding.kind() == Kind::Regression)
}

impl Model {
    fn fault(&mut self, fault: Fault, what: &str, finding: Option<FindingId>) {
        let mut text = format!("seed {}, day {}: {what}", self.year.seed, self.now / DAY);
        if let Some(stored) = finding.map(|id| self.finding(id)) {
            let patch = self.culprit_of(&stored.finding);
            let deeds = self.history.deeds.iter().enumerate();
            let about = deeds
                .filter(|it| Some(it.0) == patch || (patch.is_some() && it.1.mends() == patch));
            text += &format!("; finding {} of {:?}", stored.id, Vec::from_iter(about));
            for (time, event) in &stored.history {
                text += &format!("\n    day {}: {event}", time / DAY);
            }
        }
        self.score.faults.push((fault, text));
    }

    pub fn note_finding(&mut self, id: FindingId) {
        self.score.findings += 1;
        let finding = &self.finding(id).finding;
        if !finding.is_without_culprit() && self.culprit_of(finding).is_none() {
            let what = format!("{:?} names {:?}", finding.kind(), finding.shown.suspect());
            self.fault(Fault::Innocent, &what, Some(id));
        }
    }

    /// A mail about a range is news as long as one of its culprits is. One about a commit that was
    /// in such a range has a thread of its own, and is counted apart.
    fn say(&mut self, id: FindingId, tree: &str, seen: &Finding, what: &'static str) {
        self.score.mails += 1;
        let (patches, is_range) = (self.culprits_of(seen), seen.commit().is_none());
        let claim = |patch: &usize| (tree.to_owned(), *patch, what);
        let earlier = patches.iter().map(|it| self.told.claims.get(&claim(it)).copied());
        match earlier.collect::<Option<Vec<bool>>>().as_deref() {
            None | Some([]) => {}
            Some(&[was_range]) if was_range != is_range && (was_range || what != "reported") => {
                self.fault(Fault::RangeAndCommit, what, Some(id))
            }
            Some(_) => self.fault(Fault::RepeatedMail, what, Some(id)),
        }
        self.told.claims.extend(patches.iter().map(|it| (claim(it), is_range)));
    }

    pub fn mail_report(
        &mut self,
        id: FindingId,
        request: RequestId,
        tree: String,
        version: String,
    ) {
        if !self.told.keys.insert(format!("{id} {tree} {version}")) {
            return;
        }
        let stored = self.finding(id);
        let seen = stored.sightings().find(|it| it.request == request).unwrap();
        let (patch, history) = (self.culprit_of(seen), &self.history);
        let tip =
            place(stored.lifecycle.tip_checks.last().map_or(seen.tested_tip(), |it| &it.commit));
        let is_reported = |of: usize| {
            let own = self.findings.iter().filter(|it| {
                it.lifecycle.state == State::Open && self.culprit_of(&it.finding) == Some(of)
            });
            own.count() > 0 && self.told.claims.contains_key(&(tree.clone(), of, "reported"))
        };
        let falsehood = match (&seen.shown, patch) {
            (Shown::Loss(loss), _) => {
                let [base, head] = [&loss.suspect.bases[0], &loss.suspect.head]
                    .map(|it| history.level(place(it), case_of(seen)));
                (head >= base).then_some("a loss is reported between ends that have none")
            }
            (_, None) => Some("an innocent commit is reported"),
            _ if seen.kind() == Kind::Regression => {
                // The report says how much its fixes have taken back.
                let told = 1.0 - f64::from(stored.lifecycle_in(Some(&tree)).recovered_pct) / 100.0;
                (self.share_left(seen, tip) < 0.25 * told)
                    .then_some("a loss is reported that the tip does not have")
            }
            (_, Some(patch)) => history.deeds[patch]
                .mends()
                .is_some_and(is_reported)
                .then_some("a fix is reported as an unrelated gain"),
        };
        let (told, seen) = ((stored.lifecycle.is_merged, Vec::new()), seen.clone());
        self.told.reports.entry((id, tree.clone())).or_insert(told);
        falsehood.into_iter().for_each(|what| self.fault(Fault::FalseMail, what, Some(id)));
        self.say(id, &tree, &seen, "reported");
    }

    pub fn mail_follow_ups(&mut self) {
        for ((id, tree), (knows_of_merge, had)) in self.told.reports.clone() {
            let stored = self.finding(id);
            let Some(news) = stored
                .news(&stored.lifecycle_in(Some(&tree)), knows_of_merge, |it| had.contains(&it))
                .filter(|it| !matches!(it, News::Closed(_)))
            else {
                continue;
            };
            let (patch, is_fixed) =
                (self.culprit_of(&stored.finding), matches!(news, News::Fixed(_)));
            let falsehood =
                patch.filter(|_| is_fixed).and_then(|patch| self.falsehood_in_fix(stored, patch));
            let seen = stored.finding.clone();
            self.told.reports.entry((id, tree.clone())).or_default().1.push(news);
            falsehood.into_iter().for_each(|what| self.fault(Fault::FalseMail, what, Some(id)));
            self.say(id, &tree, &seen, if is_fixed { "fixed" } else { "merged" });
        }
    }

    fn falsehood_in_fix(&self, stored: &StoredFinding, patch: usize) -> Option<&'static str> {
        let (lifecycle, history) = (&stored.lifecycle, &self.history);
        let tip = place(
            lifecycle.tip_checks.last().map(|it| &it.commit).or(lifecycle.mended_by.as_ref())?,
        );
        let losses = self.losses_of(&stored.finding);
        let is_mend = |hash: &CommitId| {
            history
                .deed_of(place(hash))
                .mends()
                .is_some_and(|of| of == patch || losses.iter().any(|it| it.0 == of))
        };
        let has_mend = |fix: &Patch| {
            let mut suspects =
                self.findings.iter().flat_map(|it| it.sightings()).map(|it| it.shown.suspect());
            is_mend(&fix.commits[0])
                || fix.is_range
                    && suspects
                        .any(|it| it.head == fix.commits[0] && it.candidates.iter().any(is_mend))
        };
        // What is left must matter: the lab's own word for fixed is "below `min_effect`".
        let is_there = match stored.finding.kind() {
            Kind::Regression => {
                self.share_left(&stored.finding, tip) > 0.5
                    && self.cost_in(&stored.finding, tip) >= log_of(MIN_EFFECT_PCT)
            }
            _ => history.share_in(tip, patch) > 0.0,
        };
        if is_there {
            return Some("a loss is called fixed that the tip has");
        }
        let has_false_fix = lifecycle.patches.iter().any(|it| it.helps() && !has_mend(it));
        has_false_fix.then_some("an unrelated gain is called its fix")
    }

    pub fn mail_notice(&mut self, key: &str) {
        if self.told.keys.insert(key.to_owned()) {
            self.score.mails += 1;
            let is_broken = |it: &Deed| {
                matches!(it, Deed::Break { kind: FailureKind::Boot | FailureKind::Test, .. })
            };
            if key.starts_with("failing") && !self.history.deeds.iter().any(is_broken) {
                self.fault(Fault::FalseMail, key, None);
            }
        }
    }

    pub fn note_closed(&mut self, place_of_ticket: usize) {
        let (ticket, progress) = (&self.tickets[place_of_ticket], &self.progress[place_of_ticket]);
        self.score.builds += progress.builds;
        self.score.boots += progress.boots;
        let earlier = self.tickets[..place_of_ticket]
            .iter()
            .rfind(|it| it.slot == ticket.slot && it.outcome == Some(TicketOutcome::Done));
        let (Trigger::Head { commit, .. }, Some(earlier)) = (&ticket.trigger, earlier) else {
            return;
        };
        let [own, last] = [commit, earlier.trigger.commit().unwrap()].map(place);
        let is_sound = [FailureKind::Build, FailureKind::Boot, FailureKind::Test]
            .iter()
            .all(|&it| self.history.breakage_in(own, it, None).is_none());
        if is_sound
            && earlier.notes.base == ticket.notes.base
            && self.history.commits[own].content == self.history.commits[last].content
        {
            self.score.harmless = [0, 1, 2]
                .map(|it| self.score.harmless[it] + [1, progress.builds, progress.boots][it]);
        }
    }

    pub fn judge_release(&mut self, release: &Named) {
        let tip = place(&release.commit);
        let least = (3.0 * log_of(MIN_EFFECT_PCT)).max(4.0 * self.year.noise());
        for patch in self.history.commits[tip].content.clone() {
            let Deed::Step { case, step } = self.history.deeds[patch] else { continue };
            // A release that cannot run the case shows nothing.
            if -step * self.history.share_in(tip, patch) < least
                || !self.history.runs(tip, case)
                || !self.told.judged.insert(patch)
            {
                continue;
            }
            let names_it = |own: &Culprit| {
                own.results()
                    .any(|it| it.case == CASES[case] && it.judgement.verdict == Verdict::Regression)
                    && own.suspect.candidates.iter().any(|it| self.history.patch_of(it) == patch)
            };
            let is_live =
                |it: &&StoredFinding| matches!(it.lifecycle.state, State::Open | State::Accepted);
            let finding = regressions(&self.findings)
                .filter(|it| it.sightings().filter_map(Finding::culprit).any(names_it))
                .max_by_key(is_live);
            let is_found = finding.as_ref().is_some_and(is_live);
            let mut owed = self.accounts.entries.iter().filter(|it| it.is_owed());
            let is_owed = owed.any(|it| it.place.case == CASES[case] && it.may_be_loss());
            let mut tags = self.history.tags.clone();
            tags.retain(|it| self.history.runs(place(&it.commit), case));
            let base = place(&self.history.base_of(tip, &tags).unwrap().commit);
            let ends_show = (self.history.level(tip, case) - self.history.level(base, case)) / step;
            let in_its_push = self.history.hidden.get(&patch);
            let is_in_a_push = in_its_push == Some(&false);
            let live = step * self.history.share_in(tip, patch);
            let is_in_a_gain = self.history.step_around(tip, patch, case) / live < 0.5;
            let is_hidden = in_its_push.is_some() || is_in_a_gain || ends_show < 0.5;
            // The ends show it, but perhaps only until another loss has been found.
            let is_near_a_gain = self.history.gains_near(tip, patch, case, NEAR) > -live / 2.0;
            let id = finding.map(|it| it.id);
            let Score { plain, near_a_gain, hidden, hidden_in_a_push, .. } = &mut self.score;
            let rows = [match (is_hidden, is_near_a_gain) {
                (true, _) => hidden,
                (false, true) => near_a_gain,
                (false, false) => plain,
            }];
            for losses in rows.into_iter().chain(is_in_a_push.then_some(hidden_in_a_push)) {
                losses.found += usize::from(is_found);
                losses.owed += usize::from(!is_found && is_owed);
                losses.missing += usize::from(!is_found && !is_owed);
            }

            if !is_found {
                let fault = match (is_hidden || is_near_a_gain, is_owed) {
                    (true, _) => Fault::Hidden,
                    (false, true) => Fault::Late,
                    (false, false) => Fault::Missing,
                };
                let what =
                    format!("patch {patch}, {step:.3} in {}, at {}", CASES[case], release.name);
                self.fault(fault, &what, id);
            }
        }
        for stored in regressions(&self.findings.clone()).filter(|it| !it.lifecycle.is_owners_word)
        {
            let is_mended = |patch: usize| {
                self.history.has_patch(tip, patch) && self.loss_in(&stored.finding, tip) == 0.0
            };
            if self.history.runs(tip, case_of(&stored.finding))
                && self.culprit_of(&stored.finding).is_some_and(is_mended)
                && self.told.mended.insert(stored.id)
            {
                self.score.mended += 1;
                if stored.lifecycle.state == State::Open {
                    self.fault(Fault::LeftOpen, &release.name, Some(stored.id));
                }
            }
        }
    }

    pub fn check_invariants(&self) {
        let (year, entries) = (self.year, &self.accounts.entries);
        for (number, entry) in
            entries.iter().enumerate().filter(|it| it.1.standing != Standing::Accepted)
        {
            let is_twin = |it: &Entry| it.place == entry.place && it.standing != Standing::Accepted;
            assert!(!entries[..number].iter().any(is_twin), "{year:?}: booked twice: {entry:?}");
            assert!(
                !entry.is_owed() || entry.retry_at <= self.now + 32 * DAY,
                "{year:?}: never searched again: {entry:?}"
            );
        }
        for stored in regressions(&self.findings).filter(|it| it.finding.culprit().is_some()) {
            let is_measured = stored.lifecycle.tip_checks.iter().any(|it| it.is_gone);
            assert!(
                stored.lifecycle.state != State::Fixed || is_measured,
                "{year:?}: finding {} is fixed, but no tip was measured",
                stored.id
            );
        }
    }
}
