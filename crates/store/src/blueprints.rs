//! What a bundle needs of the lab's files, as they were when a finding was made.

use slowhound_model::bundle::Blueprint;
use slowhound_model::error::Result;
use slowhound_model::id::RequestId;
use sqlx::{query, query_scalar};

use crate::{Queried, Store, from_json, to_json};

impl Store {
    pub async fn add_blueprint(&self, request: RequestId, blueprint: &Blueprint) -> Result<()> {
        let insert = query(
            "INSERT INTO blueprints (request_id, body) VALUES ($1, $2) ON CONFLICT DO NOTHING",
        );
        insert.bind(request.0).bind(to_json(blueprint)?).execute(&self.pool).await.map(drop).or_db()
    }

    pub async fn blueprint(&self, request: RequestId) -> Result<Option<Blueprint>> {
        let select = query_scalar("SELECT body FROM blueprints WHERE request_id = $1");
        let body: Option<String> =
            select.bind(request.0).fetch_optional(&self.pool).await.or_db()?;
        body.as_deref().map(from_json).transpose()
    }
}
