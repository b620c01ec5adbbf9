//! One poll of every tree, side by side, so that a remote that hangs holds up only its own.

use std::time::Duration;

use slowhound_model::error::Error;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::timeout;
use tracing::{Instrument, info_span};

use crate::app::App;
use crate::watch::poll;

#[derive(Default)]
pub struct Polls {
    running: JoinSet<Vec<Error>>,
    pub errors: Vec<Error>,
}

impl Polls {
    pub fn start(app: &App, afresh: bool) -> Self {
        let (mut polls, mut upstream) =
            (Self::default(), Vec::<(String, watch::Receiver<()>)>::new());
        for tree in app.lab.trees_upstream_first() {
            let (ending, ended) = watch::channel(());
            let (app, name, awaited) = (app.clone(), tree.name.clone(), upstream.clone());
            upstream.extend(tree.upstream.then(|| (name.clone(), ended)));
            let span = info_span!("poll", tree = name);
            let polling = async move {
                // Its heads need the tags of the upstream trees, and a new lab has none.
                for (other, mut ended) in awaited {
                    let patience =
                        if app.mirror.has_tree(&other) { HEAD_START } else { Duration::MAX };
                    let _ = timeout(patience, ended.changed()).await;
                }
                let errors = match app.lab.tree(&name) {
                    Ok(tree) => poll(&app, tree, afresh).await,
                    Err(error) => vec![error],
                };
                drop(ending);
                errors
            };
            polls.running.spawn(polling.instrument(span));
        }
        polls
    }

    pub async fn all(&mut self) {
        while let Some(ended) = self.running.join_next().await {
            self.take_in(ended);
        }
    }

    pub fn have_ended(&mut self) -> bool {
        while let Some(ended) = self.running.try_join_next() {
            self.take_in(ended);
        }
        self.running.is_empty()
    }

    fn take_in(&mut self, ended: Result<Vec<Error>, tokio::task::JoinError>) {
        self.errors.extend(
            ended.unwrap_or_else(|failure| vec![Error::lab(format!("a poll failed: {failure}"))]),
        );
    }
}

/// Then the work begins, whichever remote has yet to answer.
pub(super) const HEAD_START: Duration = Duration::from_secs(10);
