//! Stored results, chosen and filtered as `analyze` does it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use slowhound_model::error::{Error, Result};
use slowhound_model::id::{ImportId, RequestId};
use slowhound_model::results::{self, Results};
use slowhound_model::text::units::{self, Parsed};
use slowhound_model::text::{self, prose};
use slowhound_report::analysis::{Analysis, Options};
use slowhound_report::document::Document;
use slowhound_runner::git::UserRepository;
use slowhound_store::{Import, Revision};
use tokio::task::block_in_place;
use utoipa::IntoParams;

use super::View;
use crate::queries::{Stored, order_kernels};

const MAX_SOURCES: usize = 16;
const MAX_VALUES: usize = 1_000_000;

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(default)]
pub struct Sources {
    /// What this request measured.
    pub request: Vec<RequestId>,
    pub import: Vec<ImportId>,
    /// All that the lab measured of this tag or commit.
    pub kernel: Vec<String>,
    /// Not only each suite's headline ones.
    pub all_metrics: bool,
    /// A series' key. The kernels then have only its samples, as its history shows them.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub series: String,
    /// With `series`: this one in place of its first headline metric.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub metric: String,
}

/// Each is the option of `analyze` that has its name.
#[derive(Default, PartialEq, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(default)]
pub struct Filters {
    pub base: String,
    pub across: bool,
    pub under_test: Vec<String>,
    /// `SYSTEM=PRICE`
    pub cost: Vec<String>,
    /// In percent, like the other numbers.
    pub min_effect: Option<f64>,
    pub false_share: Option<f64>,
    pub system: Vec<String>,
    pub only: Vec<String>,
    pub except: Vec<String>,
    pub hide_noisy: Option<f64>,
    pub hide_incomplete: bool,
    pub hide_little_changed: Option<f64>,
    pub drop_outliers: bool,
}

impl Sources {
    pub fn count(&self) -> usize {
        self.request.len() + self.import.len() + self.kernel.len()
    }

    fn names(&self) -> String {
        let requests = self.request.iter().map(|id| format!("request {id}"));
        let imports = self.import.iter().map(|id| format!("import {id}"));
        let shown = |it: &String| if text::is_hash(it) { text::short_hash(it) } else { it }.into();
        let kernels = self.kernel.iter().map(shown);
        prose::some_of(&requests.chain(imports).chain(kernels).collect::<Vec<_>>(), 4, "source")
    }
}

fn checked<T>(name: &str, parsed: Parsed<T>) -> Result<T> {
    parsed.map_err(|expected| Error::input(format!("`{name}` must be {expected}")))
}

impl Filters {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn options(&self) -> Result<Options> {
        let percent = |name: &str, value: Option<f64>| {
            value.map(|it| checked(name, units::percent(&format!("{it}%")))).transpose()
        };
        let share = self
            .false_share
            .map(|it| checked("false_share", Options::parse_share(&format!("{it}%"))));
        let costs = self.cost.iter().map(|it| checked("cost", Options::parse_cost(it)));
        let usual = Options::default();
        Ok(Options {
            base: Some(self.base.clone()).filter(|it| !it.is_empty()),
            systems: self.system.clone(),
            only: self.only.clone(),
            except: self.except.clone(),
            min_effect_pct: percent("min_effect", self.min_effect)?.unwrap_or(usual.min_effect_pct),
            false_share: share.transpose()?.map_or(usual.false_share, |it| it / 100.0),
            max_deviation_pct: percent("hide_noisy", self.hide_noisy)?,
            hides_incomplete: self.hide_incomplete,
            least_change_pct: percent("hide_little_changed", self.hide_little_changed)?,
            drops_outliers: self.drop_outliers,
            costs: costs.collect::<Result<_>>()?,
            under_test: self.under_test.clone(),
            is_across_machines: self.across,
        })
    }
}

impl View {
    /// Newest first. They are private.
    pub async fn imports(&self) -> Result<Vec<Import>> {
        Ok(self.app.store.imports().await?.into_iter().rev().filter(|_| self.sees_all()).collect())
    }

    /// As a document, and as JSON unless it is for a page.
    pub async fn analysis(
        &self,
        sources: &Sources,
        filters: &Filters,
    ) -> Result<(Document, Value)> {
        let options = filters.options()?;
        let analyse = |results: &Results| {
            let analysis = Analysis::of(results.clone(), options)?;
            let json = if self.is_hurried { Value::Null } else { analysis.json() };
            Ok((analysis.document(&format!("From {}.", sources.names())), json))
        };
        self.with_results(sources, analyse).await?
    }

    /// What the filters leave of the samples, as `write` has it.
    pub async fn export(
        &self,
        sources: &Sources,
        filters: &Filters,
        write: impl FnOnce(&Results) -> String,
    ) -> Result<String> {
        let options = filters.options()?;
        let export = |results: &Results| match filters.is_empty() {
            true => Ok(write(results)),
            false => Ok(write(&Analysis::of(results.clone(), options)?.kept_of(results))),
        };
        self.with_results(sources, export).await?
    }

    async fn with_results<T>(
        &self,
        sources: &Sources,
        work: impl FnOnce(&Results) -> T,
    ) -> Result<T> {
        let _permit = self.memory.comparison_reads.acquire().await;
        let results = self.results(sources).await?;
        Ok(block_in_place(|| work(&results)))
    }

    async fn results(&self, sources: &Sources) -> Result<Arc<Results>> {
        if !(1..=MAX_SOURCES).contains(&sources.count()) {
            return Err(Error::input(format!(
                "name from 1 to {MAX_SOURCES} requests, imports or kernels"
            )));
        }
        let (view, own) = (self.clone(), sources.clone());
        let gathering = async move { view.gather(own).await };
        let Revision { boot, ended_requests, imports, .. } = self.app.store.revision().await?;
        let key = format!(
            "{sources:?} {boot} {ended_requests} {imports:?} {}",
            self.revision_of_refs().await?
        );
        self.cached(&self.memory.results, &key, gathering).await
    }

    async fn gather(&self, sources: Sources) -> Result<Results> {
        let (refs, mut requests, mut commits) = (self.refs().await?, sources.request, Vec::new());
        let no_sample = |name: &str| Error::missing("sample of", text::one_line(name));
        if let Some(id) = sources.import.first().filter(|_| !self.sees_all()) {
            return Err(Error::missing("import", id));
        }
        for &id in &requests {
            self.request_row(id).await?;
        }
        for name in &sources.kernel {
            let commit = match refs.tags.iter().find(|it| it.1.name == *name) {
                Some(tagged) => Some(tagged.1.commit.clone()),
                None if !text::is_hash(name) => None,
                None if name.len() >= 40 => Some(name.to_lowercase().into()),
                None => UserRepository::open(self.app.mirror.path()).await?.resolve(name).await?,
            };
            // An unknown one must fail just as one does that only a private tree has.
            commits.push(commit.unwrap_or_else(|| "0".repeat(40).into()));
        }
        if !sources.series.is_empty() {
            if sources.kernel.is_empty() || !requests.is_empty() || !sources.import.is_empty() {
                return Err(Error::input("a series goes only with kernels"));
            }
            let kernels = Vec::from_iter(sources.kernel.iter().zip(commits));
            return self.points_of(&sources.series, &sources.metric, &kernels).await;
        }
        if requests.is_empty()
            && let Some(first) = sources.kernel.first()
        {
            for id in self.app.store.requests_that_booted(&commits).await? {
                let row = self.app.store.request_row(id).await?;
                requests.extend(self.sees_work_of(row.tree.as_deref()).then_some(id));
            }
            if requests.is_empty() {
                return Err(no_sample(first));
            }
        }
        let tags = refs.tags.iter().map(|(_, tag)| (tag.commit.to_string(), tag.name.clone()));
        let stored = Stored {
            requests,
            imports: sources.import,
            commits,
            has_all_metrics: sources.all_metrics,
            tags: tags.collect(),
            limit: Some(MAX_VALUES),
            checkout: None,
        };
        let parts = self.app.queries().stored_results(&stored).await?;
        stored.require_samples(&parts, &sources.kernel)?;
        let mut all = results::merged(parts);
        order_kernels(&mut all, &[self.app.mirror.path()], stored.tags).await?;
        Ok(all)
    }
}
