//! What a bundle needs of the lab's files, as they were when a finding was made.

use slowhound_model::bundle::Blueprint;
use slowhound_model::error::Result;
use slowhound_model::id::RequestId;
use sqlx::{query, query_as};

use crate::{Statement, Store, body_of, to_json};

impl Store {
    pub async fn add_blueprint(&self, request: RequestId, blueprint: &Blueprint) -> Result<()> {
        let insert = query(
            "INSERT INTO blueprints (request_id, body) VALUES ($1, $2) ON CONFLICT DO NOTHING",
        );
        insert.bind(request.0).bind(to_json(blueprint)?).run(&self.pool).await
    }

    pub async fn blueprint(&self, request: RequestId) -> Result<Option<Blueprint>> {
        let select = query_as("SELECT body FROM blueprints WHERE request_id = $1");
        self.optional(select.bind(request.0), body_of).await
    }
}
