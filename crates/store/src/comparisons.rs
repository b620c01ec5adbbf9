//! Finding what was measured, without reading the samples.

use std::collections::BTreeMap;

use slowhound_model::error::Result;
use slowhound_model::id::RequestId;
use slowhound_model::request::Kernel;
use slowhound_stats::CommitId;
use sqlx::query_as;

use crate::{Queried, Store, from_json};

/// A finished request that compared two commits in pairs.
pub struct Compared {
    pub request: RequestId,
    pub base: CommitId,
    pub head: CommitId,
}

impl Store {
    /// Those from the command line come first, and then the others, each from the oldest on.
    pub async fn comparisons(&self) -> Result<Vec<Compared>> {
        let select = query_as(
            "SELECT r.id, r.compared FROM requests r \
             JOIN decisions d ON d.request_id = r.id AND d.kind = 'finish' \
             WHERE r.compared > '' ORDER BY CASE WHEN r.ticket_id IS NULL THEN 0 ELSE 1 END, r.id",
        );
        let compared = |(request, ends): (i64, String)| {
            let (base, head) = ends.split_once("..")?;
            Some(Compared { request: RequestId(request), base: base.into(), head: head.into() })
        };
        Ok(select.fetch_all(&self.pool).await.or_db()?.into_iter().filter_map(compared).collect())
    }

    /// Those that have booted any of the commits, or anything if none is given. Oldest first.
    pub async fn requests_that_booted(&self, commits: &[CommitId]) -> Result<Vec<RequestId>> {
        let mut requests: Vec<RequestId> = Vec::new();
        for commit in commits.iter().chain(commits.is_empty().then_some(Default::default())) {
            let select = query_as(
                "SELECT request_id FROM tasks WHERE id IN (SELECT task_id FROM boots WHERE kernel LIKE $1)",
            );
            let select = select.bind(format!("%{commit}%"));
            requests.extend(self.all(select, |(id,)| Ok(RequestId(id))).await?);
        }
        requests.sort_unstable();
        requests.dedup();
        Ok(requests)
    }

    /// The machine as each of the request's kernels first saw it.
    pub async fn first_snapshots(
        &self,
        request: RequestId,
    ) -> Result<Vec<(Kernel, BTreeMap<String, String>)>> {
        let select = query_as(
            "SELECT kernel, snapshot FROM boots WHERE id IN (SELECT MIN(b.id) FROM boots b \
             JOIN tasks t ON t.id = b.task_id WHERE t.request_id = $1 AND b.failure IS NULL \
             GROUP BY b.kernel) ORDER BY id",
        );
        let read = |(kernel, seen): (String, String)| Ok((from_json(&kernel)?, from_json(&seen)?));
        self.all(select.bind(request.0), read).await
    }
}
