//! Where `analyze` and `export` take their results from.

use std::collections::HashMap;
use std::path::PathBuf;

use slowhound_model::error::{Error, Result};
use slowhound_model::id::{ImportId, RequestId};
use slowhound_model::results::{self, Results};
use slowhound_model::text::{self, prose};
use slowhound_service::app::App;
use slowhound_service::queries::{Stored, order_kernels};
use slowhound_service::view;
use slowhound_stats::CommitId;
use slowhound_store::exchange::{self, LkpReading};

use super::session::Session;
use super::writing::Destination;
use super::{arguments, remote};

#[derive(clap::Args)]
pub struct Sources {
    /// Phoronix's composite.xml, an LKP result directory, a CSV or a JSON export; - is standard input
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// What this request measured; may be repeated
    #[arg(long = "request", value_name = "ID", help_heading = "Stored results")]
    requests: Vec<RequestId>,
    /// This import; may be repeated
    #[arg(long = "import", value_name = "ID", help_heading = "Stored results")]
    imports: Vec<ImportId>,
    /// All that the lab measured of this tag or commit; may be repeated
    #[arg(long = "kernel", value_name = "REVISION", help_heading = "Stored results")]
    kernels: Vec<String>,
    /// Where a --kernel that no watched tree has is looked up; it is only read
    #[arg(long, value_name = "DIR", default_value = ".", help_heading = "Stored results")]
    repo: PathBuf,
    /// Every metric of the lab's and of LKP's, not only each suite's headline ones
    #[arg(long)]
    all_metrics: bool,
}

impl Sources {
    pub fn names_any(&self) -> bool {
        !self.files.is_empty() || self.names_stored()
    }

    fn names_stored(&self) -> bool {
        !(self.requests.is_empty() && self.imports.is_empty() && self.kernels.is_empty())
    }

    /// For a remote lab, which has none of this host's files.
    pub fn query(&self) -> Result<String> {
        if !self.files.is_empty() || !self.names_stored() {
            let error =
                Error::input("a remote lab reads no file, and does not export itself whole");
            return Err(error.hint("name its results with --request, --import or --kernel"));
        }
        let (request, import, kernel) =
            (self.requests.clone(), self.imports.clone(), self.kernels.clone());
        remote::query(&view::Sources {
            request,
            import,
            kernel,
            all_metrics: self.all_metrics,
            ..view::Sources::default()
        })
    }

    /// The whole lab if nothing is named. With the names of the sources.
    pub async fn read(&self, session: &Session, to: &Destination) -> Result<(Results, String)> {
        if to.is_one_of(&self.files) {
            return Err(Error::input("--output would overwrite one of the files that are read"));
        }
        let (has_all_metrics, mut parts) = (self.all_metrics, Vec::new());
        if self.names_stored() || self.files.is_empty() {
            let app = session.app().await?;
            let (requests, imports) = (self.requests.clone(), self.imports.clone());
            let tags = app.queries().tag_names().await?;
            let mut stored = Stored {
                requests,
                imports,
                has_all_metrics,
                tags,
                checkout: Some(self.repo.clone()),
                ..Stored::default()
            };
            for name in &self.kernels {
                stored.commits.push(self.commit_of(app, name).await?);
            }
            parts = app.queries().stored_results(&stored).await?;
            stored.require_samples(&parts, &self.kernels)?;
        }
        let mut files = exchange::read_all(&self.files, || {
            let catalog = session.lab()?.catalog()?;
            Ok(LkpReading { catalog, has_all_metrics, names_the_machine: false })
        })?;
        for (_, results) in &mut files {
            self.order(session, results).await?;
        }
        parts.extend(files);
        let names = prose::some_of(&parts.iter().map(|it| &it.0).collect::<Vec<_>>(), 4, "source");
        // Each source may hold one kernel, and a shell gives them in the alphabet's order.
        let mut all = results::merged(parts);
        self.order(session, &mut all).await?;
        Ok((all, names))
    }

    async fn order(&self, session: &Session, results: &mut Results) -> Result<()> {
        let (mut repositories, mut tags) = (vec![&*self.repo], HashMap::new());
        if results.lkps_kernels().iter().any(|it| text::is_hash(it)) {
            let app = session.app().await?;
            repositories.insert(0, app.mirror.path());
            tags = app.queries().tag_names().await?;
        }
        order_kernels(results, &repositories, tags).await
    }

    async fn commit_of(&self, app: &App, name: &str) -> Result<CommitId> {
        let tagged =
            app.queries().tags_of_all_trees().await?.into_iter().find(|tag| tag.name == name);
        if let Some(tag) = tagged {
            return Ok(tag.commit);
        } else if text::is_hash(name)
            && let Ok(commit) = arguments::resolve(app.mirror.path(), name, "").await
        {
            return Ok(commit);
        }
        arguments::resolve(&self.repo, name, "no watched tree's tag, and not a revision").await
    }
}
