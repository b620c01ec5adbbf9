//! A list of kernels that `compare` or `bisect` measures two at a time, with a request for each two.

use std::fs;

use serde_json::{Value, json};
use slowhound_model::error::Result;
use slowhound_model::id::RequestId;
use slowhound_model::request::{Answer, Comparison, Ends, Kernel, Question, Request};
use slowhound_model::text::{self, short_hash};
use slowhound_os::sync::locked;
use slowhound_report::differences::{Differences, KernelFacts};
use slowhound_service::app::App;
use slowhound_service::scheduling::{Draft, Step};
use slowhound_store::RequestState;

use super::session::Session;
use super::{answer, measuring};

#[derive(Clone, Default)]
pub struct Ladder {
    pub rungs: Vec<Rung>,
    /// Those that have their answer, and then the one that is under way.
    pub steps: Vec<(Step, Option<RequestId>)>,
}

#[derive(Clone)]
pub struct Rung {
    /// As it was typed.
    pub given: String,
    /// A file goes by its release, unless another of the list has the same.
    pub name: String,
    pub kernel: Kernel,
}

pub struct Measured {
    pub step: Step,
    pub id: RequestId,
    pub request: Request,
    pub answer: Answer,
}

pub fn comparisons_in(all: &[Measured]) -> Vec<(&Step, &Comparison)> {
    all.iter().map(|it| (&it.step, &it.answer.comparison)).collect()
}

fn release_in(kernel: &Kernel) -> Option<&String> {
    if let Kernel::Prebuilt { release, .. } = kernel { Some(release) } else { None }
}

impl Ladder {
    pub fn of(given: &[String], kernels: Vec<Kernel>) -> Self {
        let rung = |(given, kernel): (&String, &Kernel)| {
            let is_only = |own: &&String| {
                kernels.iter().all(|it| release_in(it) != Some(own) || it == kernel)
            };
            let name = text::one_line(release_in(kernel).filter(is_only).unwrap_or(given));
            Rung { given: text::one_line(given), name, kernel: kernel.clone() }
        };
        Self { rungs: given.iter().zip(&kernels).map(rung).collect(), steps: Vec::new() }
    }

    pub fn names_of(&self, step: &Step) -> [&str; 2] {
        [step.base, step.head].map(|place| &*self.rungs[place].name)
    }

    /// Unless its own failure has left a comparison without results.
    pub fn works(&self, place: usize, done: &[Measured]) -> bool {
        let empty = done.iter().map(|it| &it.answer.comparison).filter(|it| it.results.is_empty());
        empty.flat_map(|it| &it.failures).all(|it| it.kernel != self.rungs[place].kernel)
    }

    async fn request_for(&self, app: &App, draft: &Draft, step: &Step) -> Result<Request> {
        let [base, head] = [step.base, step.head].map(|place| self.rungs[place].kernel.clone());
        let question = Question::Compare { ends: Ends { base, head } };
        let whole = app.drafter().complete(draft, question.clone(), None).await?;
        Ok(step.cases.as_ref().map(|it| whole.narrowed(question, it)).unwrap_or(whole))
    }

    /// Takes the steps that `next` gives. After an interruption, those that were finished count.
    pub async fn climb(
        &self,
        session: &Session,
        draft: &Draft,
        next: impl Fn(&[Measured]) -> Option<Step>,
    ) -> Result<Vec<Measured>> {
        let (app, mut all) = (session.app().await?, Vec::<Measured>::new());
        let mut is_resumed = false;
        while let Some(step) = next(&all) {
            let request = self.request_for(app, draft, &step).await?;
            let row = app.store.latest_like(&request).await?;
            is_resumed = row.as_ref().is_some_and(|it| it.state == RequestState::Unfinished);
            let Some(row) = row.filter(|it| it.state == RequestState::Finished) else { break };
            all.push(Measured {
                step,
                id: row.id,
                answer: measuring::stored_answer(app, row.id).await?,
                request,
            });
        }
        all.retain(|_| is_resumed);
        while let Some(step) = next(&all) {
            let request = self.request_for(app, draft, &step).await?;
            let done = all.iter().map(|it| (it.step.clone(), Some(it.id)));
            let steps = done.chain([(step.clone(), None)]).collect();
            *locked(&session.ladder) = Some(Self { rungs: self.rungs.clone(), steps });
            *locked(&session.request) = None;
            let title = format!("compare {}", self.names_of(&step).join(" "));
            let (id, answer) = measuring::answer(session, app, &request, &title).await?;
            all.push(Measured { step, id, request, answer });
        }
        Ok(all)
    }

    /// A line for each kernel. `labels` are for the first and the last of two.
    pub fn heading(&self, labels: [&str; 2]) -> String {
        let line = |(place, Rung { given, kernel, .. }): (usize, &Rung)| {
            let label = if self.rungs.len() == 2 { labels[place] } else { "kernel" };
            match kernel {
                Kernel::Prebuilt { release, .. } => format!("{label:<8} {release} ({given})\n"),
                _ => format!("{label:<8} {given} ({kernel})\n"),
            }
        };
        self.rungs.iter().enumerate().map(line).collect()
    }

    /// For each step, what explains its changes. And the JSON of them all.
    pub async fn explained(&self, app: &App, all: &[Measured]) -> Result<(Vec<String>, Value)> {
        let mut releases =
            Vec::from_iter(self.rungs.iter().map(|it| release_in(&it.kernel).cloned()));
        let (mut texts, mut json, mut differences) = (Vec::new(), json!({}), Vec::new());
        for it @ Measured { step, id, request, answer } in all {
            let (mut why, own, moved) = answer::explained(app, *id, request, answer).await?;
            let [base, head] = self.names_of(step);
            answer::gather(&mut json, own, &[("kernel", head), ("base_kernel", base)]);
            let facts = [
                self.facts_of(app, it, step.base).await?,
                self.facts_of(app, it, step.head).await?,
            ];
            for (place, facts) in [step.base, step.head].into_iter().zip(&facts) {
                releases[place] = releases[place].take().or(facts.release());
            }
            let own = Differences::between(facts.each_ref(), &moved);
            let is_built = |place: usize| self.rungs[place].kernel.commit().is_some();
            if !is_built(step.base) || !is_built(step.head) || own.may_explain() {
                why += &own.text();
            }
            let mut entry = json!(own);
            (entry["kernel"], entry["base_kernel"]) = (json!(head), json!(base));
            differences.push(entry);
            texts.push(why);
        }
        let kernel = |(it, release): (&Rung, &Option<String>)| json!({ "name": it.name, "release": release, "given": it.given, "commit": it.kernel.commit() });
        json["kernels"] = self.rungs.iter().zip(&releases).map(kernel).collect();
        json["requests"] = all.iter().map(|it| json!(it.id)).collect();
        json["differences"] = differences.into();
        Ok((texts, json))
    }

    async fn facts_of(&self, app: &App, measured: &Measured, place: usize) -> Result<KernelFacts> {
        let kernel = &self.rungs[place].kernel;
        let mut snapshots = app.store.first_snapshots(measured.id).await?.into_iter();
        let config = app.artifacts().file_of_kernel(&measured.request, kernel, "config").await?;
        Ok(KernelFacts {
            release: release_in(kernel).cloned(),
            snapshot: snapshots.find(|it| it.0 == *kernel).map(|it| it.1).unwrap_or_default(),
            config: config.and_then(|path| fs::read(path).ok()).map(|it| text::decode(&it)),
        })
    }

    /// The command that finds the commit between two revisions.
    pub fn bisection_of(&self, step: &Step) -> Option<String> {
        let [good, bad] = [step.base, step.head].map(|place| self.rungs[place].kernel.commit());
        Some(format!("slowhound bisect {} {}", short_hash(good?), short_hash(bad?)))
    }
}
