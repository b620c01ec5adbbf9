//! Who a reader is. It is all that a server may ask of the store without a `View`.

use slowhound_model::error::Result;
use slowhound_store::{Store, Token};

pub struct Auth<'a>(pub(super) &'a Store);

impl Auth<'_> {
    pub async fn by_token(&self, secret: &str) -> Result<Option<Token>> {
        self.0.access_token(secret).await
    }

    pub async fn by_session(&self, id: &str, client: &str) -> Result<Option<Token>> {
        self.0.signed_in(id, client).await
    }

    /// Returns the session's id.
    pub async fn sign_in(&self, token: &str, client: &str) -> Result<Option<String>> {
        self.0.sign_in(token, client).await
    }

    pub async fn sign_in_by_link(&self, code: &str, client: &str) -> Result<Option<String>> {
        self.0.sign_in_by_link(code, client).await
    }

    pub async fn sign_out(&self, id: &str) -> Result<()> {
        self.0.sign_out(id).await
    }
}
