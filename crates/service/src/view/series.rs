//! The series that the lab has samples of.

use std::cmp::Reverse;

use serde::Deserialize;
use slowhound_model::error::Result;
use slowhound_model::id::RequestId;
use slowhound_model::request::Request;
use slowhound_store::Contribution;
use utoipa::IntoParams;

use super::View;
use super::index::SeriesView;

fn describe(request: &Request, key: &str, case: &str) -> Option<SeriesView> {
    let (case, facts) = (request.case(case)?, request.case_facts.get(case)?);
    let machine = request.machines().find(|it| request.series_of(case, it) == key)?;
    Some(SeriesView {
        key: key.to_owned(),
        machine: machine.name.clone(),
        case: case.name.clone(),
        about: facts.about.clone(),
        headlines: facts.headlines.clone(),
        seconds: facts.seconds,
        config: request.build.as_ref().map(|it| it.config_name()),
        compiler: request.build.as_ref().and_then(|it| it.compiler.clone()),
        trees: Vec::new(),
        runs: 0,
        request: RequestId::default(),
        states: facts.states,
    })
}

impl View {
    /// By machine and case, and the fullest first.
    pub async fn series(&self) -> Result<Vec<SeriesView>> {
        let mut index = self.memory.series.lock().await;
        let mut added = self.app.store.contributions_after(index.last_run).await?;
        added.sort_by_key(|it| it.series.request);
        for own in added.chunk_by(|one, other| one.series.request == other.series.request) {
            if own.iter().any(|it| !matches!(index.described.get(&it.series.key), Some(Some(_)))) {
                let request = self.app.store.request(own[0].series.request).await?;
                for Contribution { series, .. } in own {
                    let known = index.described.entry(series.key.clone()).or_default();
                    *known = known.take().or_else(|| describe(&request, &series.key, &series.case));
                }
            }
        }
        for Contribution { series, tree, runs, last_run } in added {
            let share = index.shares.entry((series.key, tree)).or_default();
            *share = (share.0 + runs, share.1.max(series.request));
            index.last_run = index.last_run.max(last_run);
        }
        let mut all: Vec<SeriesView> = Vec::new();
        for ((key, tree), (runs, request)) in &index.shares {
            let described = index.described.get(key).filter(|_| self.sees_work_of(tree.as_deref()));
            let Some(Some(series)) = described else { continue };
            let mut own = all.pop_if(|it| it.key == *key).unwrap_or_else(|| series.clone());
            (own.runs, own.request) = (own.runs + runs, own.request.max(*request));
            own.trees.extend(tree.clone());
            all.push(own);
        }
        all.sort_by(|a, b| {
            (&a.machine, &a.case, Reverse(a.runs)).cmp(&(&b.machine, &b.case, Reverse(b.runs)))
        });
        Ok(all)
    }
}

#[derive(Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(default)]
pub struct SeriesFilter {
    /// Words that must all be in its machine, its case or its trees.
    pub q: String,
}

impl SeriesFilter {
    pub fn apply(&self, mut all: Vec<SeriesView>) -> Vec<SeriesView> {
        let words = self.q.to_lowercase();
        all.retain(|it| {
            let own = format!("{} {} {}", it.machine, it.case, it.trees.join(" ")).to_lowercase();
            words.split_whitespace().all(|word| own.contains(word))
        });
        all
    }
}
