//! A head that does not build or boot, and one that does so again.

use tracing::info;

use tokio::sync::Mutex;

use super::{Settled, Step, Turn, ends_of};
use crate::error::Result;
use crate::lab::Pools;
use crate::life::{Event, State};
use crate::plan::{Failure, Question, Request};
use crate::report::{Finding, Kind, Shown, StoredFinding};
use crate::ticket::Stage;

/// A broken build is the same on every machine that shares the build settings.
fn bears_on(seen: &Finding, template: &Request, pools: &Pools) -> bool {
    let is_here =
        seen.kind() == Kind::Build || pools.are_alike(&seen.machine.name, &template.machine.name);
    matches!(seen.shown, Shown::Breakage(_)) && seen.build == template.build && is_here
}

impl Turn<'_> {
    /// Returns whether a finding explains it, be that a new one.
    pub(super) async fn explain_breakage(
        &self,
        template: &Request,
        base: &str,
        head: &str,
        cases: &[String],
        failure: Failure,
    ) -> Settled<bool> {
        let (step, mirror) =
            (Step { stage: Stage::Breakage, template, about: "" }, &self.site.mirror);
        let problem = format!("{} fails to {}", self.ticket.title, failure.kind.word());
        if let Some((_, answer)) = self.answer(&step).await? {
            return Ok(answer.breakage.is_some());
        }
        let mut goods: Vec<String> = self
            .done_before()
            .await?
            .iter()
            .filter_map(|it| Some(it.duty.commit()?.to_owned()))
            .collect();
        for stored in self.breakages_in(template, head).await? {
            let is_like = |seen: &Finding| matches!(&seen.shown, Shown::Breakage(it) if it.failure.is_like(&failure));
            let fixes =
                stored.life.patches.iter().filter(|it| it.is_fix).flat_map(|it| it.commits.clone());
            let fixes: Vec<String> = fixes.chain(stored.life.mended_by.clone()).collect();
            match mirror.first_in(&fixes, head).await?.filter(|_| stored.life.state == State::Fixed)
            {
                // The search must not find its way back into a stretch that was mended.
                Some(fix) => goods.push(fix),
                None if stored.life.state == State::Fixed
                    && self.is_home_of(&stored, template)? => {}
                None if stored.sightings().any(is_like) => {
                    info!("{problem}, which is finding {}", stored.id);
                    return Ok(true);
                }
                None => {}
            }
        }
        let range = mirror.graph(base, head).await?;
        let is_inside = |good: &String| {
            let ends = range.find(good).zip(range.find(base));
            good != head && ends.is_some_and(|(good, base)| range.contains(good, base))
        };
        let good = goods.into_iter().filter(is_inside).max_by_key(|good| range.find(good));
        let good = good.as_deref().unwrap_or(base);
        let question = Question::Breakage {
            ends: ends_of(good, head),
            graph: mirror.graph(good, head).await?,
            failure,
        };
        Err(self.ask(&step, template.narrowed(question, cases), self.confirming()))
    }

    async fn breakages_in(&self, template: &Request, head: &str) -> Result<Vec<StoredFinding>> {
        let mut own = Vec::new();
        for stored in self.site.store.followed_findings().await? {
            if stored
                .sightings()
                .any(|seen| bears_on(seen, template, &self.site.lab.settings.pools))
                && self.site.mirror.first_in(&stored.life.culprits(), head).await?.is_some()
            {
                own.push(stored);
            }
        }
        Ok(own)
    }

    /// Where a breakage is settled: upstream, or until it is merged, the branch where it was found.
    fn is_home_of(&self, stored: &StoredFinding, template: &Request) -> Result<bool> {
        let [here, there] = [&template.origin, &stored.finding.origin]
            .map(|it| it.as_ref().map(|it| (&it.tree, &it.branch)));
        Ok(self.tree()?.upstream || (here == there && !stored.life.is_merged))
    }

    /// The head has built and booted.
    pub(super) async fn note_mended(&self, template: &Request, head: &str) -> Result<()> {
        // The turns of several machines may see the same head mended.
        static ONE_AT_A_TIME: Mutex<()> = Mutex::const_new(());
        let _turn = ONE_AT_A_TIME.lock().await;
        for stored in self.breakages_in(template, head).await? {
            // A crash may need one of the cases that did not run.
            let has_run =
                stored.finding.kind() == Kind::Build || self.runs_all_cases_of(&stored).await?;
            let is_open = stored.life.state == State::Open && !stored.life.is_owners_word;
            if is_open && has_run && self.is_home_of(&stored, template)? {
                let reason = format!("{} builds and boots", self.ticket.title);
                self.site
                    .store
                    .add_event(stored.id, &Event::Mended { commit: head.to_owned() })
                    .await?;
                let fixed = Event::move_to(State::Fixed, reason, self.ticket.tree.as_deref());
                self.site.store.add_event(stored.id, &fixed).await?;
            }
        }
        Ok(())
    }

    async fn runs_all_cases_of(&self, stored: &StoredFinding) -> Result<bool> {
        let (notes, then) = (&self.ticket.notes, self.site.store.request(stored.request).await?);
        Ok(then
            .cases
            .iter()
            .all(|it| notes.cases.contains(&it.name) || notes.covered.contains(&it.name)))
    }
}
