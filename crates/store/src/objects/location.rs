//! Where the object store is, and the keys to it.

use std::env;
use std::fmt::{self, Display};
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use object_store::aws::AmazonS3Builder;
use object_store::local::LocalFileSystem;
use object_store::prefix::PrefixStore;
use object_store::{ClientOptions, ObjectStore, RetryConfig};
use slowhound_model::error::{Context, Error, Result};
use slowhound_os::http;
use tracing::warn;

/// Of a connection on which nothing comes. A whole history takes as long as it takes.
const SILENCE: Duration = Duration::from_secs(120);

#[derive(Clone, PartialEq)]
pub enum Location {
    Directory(PathBuf),
    S3(Bucket),
}

#[derive(Clone, Default, PartialEq)]
pub struct Bucket {
    pub name: String,
    pub prefix: String,
    /// None for Amazon's own.
    pub endpoint: Option<String>,
    pub region: Option<String>,
    /// Those that are not given come from the environment.
    pub key_id: Option<String>,
    pub secret: Option<String>,
    pub session_token: Option<String>,
}

impl Display for Location {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Directory(path) => path.display().fmt(out),
            Self::S3(Bucket { name, prefix, .. }) => write!(out, "s3://{name}/{prefix}"),
        }
    }
}

impl Location {
    pub(super) fn open(&self) -> Result<Arc<dyn ObjectStore>> {
        match self {
            Self::Directory(path) => {
                fs::create_dir_all(path).or_lab_at("create", path)?;
                // Several users of a group may run the hosts, so only the rest are kept out.
                let mode = fs::metadata(path).or_lab_at("open", path)?.permissions().mode();
                if mode & 0o007 != 0
                    && let Err(cause) =
                        fs::set_permissions(path, Permissions::from_mode(mode & !0o007))
                {
                    warn!("every user can read {self}, and that cannot be changed: {cause}");
                }
                let directory = LocalFileSystem::new_with_prefix(path).or_lab_at("open", path)?;
                Ok(Arc::new(directory.with_automatic_cleanup(true).with_fsync(true)))
            }
            Self::S3(bucket) => {
                let store = bucket.client()?.build().or_lab(format_args!("cannot use {self}"))?;
                Ok(Arc::new(PrefixStore::new(store, &*bucket.prefix)))
            }
        }
    }
}

impl Bucket {
    /// Always with keys: without them, the client would ask a cloud's metadata address for some.
    fn client(&self) -> Result<AmazonS3Builder> {
        http::install_crypto();
        let key = |given: &Option<String>, setting: &str, variable: &str| {
            let key = given.clone().or_else(|| env::var(variable).ok());
            let is_sound =
                |key: &String| !key.is_empty() && key.bytes().all(|it| it.is_ascii_graphic());
            key.filter(is_sound).ok_or_else(|| {
                Error::input(format!("the bucket {} needs a key of printable ASCII", self.name))
                    .hint(format_args!("set `{setting}` under `objects`, or {variable}"))
            })
        };
        let variable = |name: &str| env::var(name).ok().filter(|it| !it.is_empty());
        let region =
            self.region.clone().or(variable("AWS_REGION")).or(variable("AWS_DEFAULT_REGION"));
        let options = ClientOptions::new()
            .with_allow_http(self.endpoint.as_ref().is_some_and(|it| it.starts_with("http:")))
            .with_timeout_disabled()
            .with_read_timeout(SILENCE);
        let mut client = AmazonS3Builder::new()
            .with_access_key_id(key(&self.key_id, "key_id_file", "AWS_ACCESS_KEY_ID")?)
            .with_secret_access_key(key(&self.secret, "secret_file", "AWS_SECRET_ACCESS_KEY")?)
            .with_bucket_name(&self.name)
            .with_region(region.as_deref().unwrap_or("us-east-1"))
            // Not every server has it.
            .with_disable_bulk_delete(true)
            .with_retry(RetryConfig {
                retry_timeout: Duration::from_secs(60),
                ..RetryConfig::default()
            })
            .with_client_options(options);
        // The environment's token belongs to the environment's key.
        if self.session_token.is_some()
            || (self.key_id.is_none() && variable("AWS_SESSION_TOKEN").is_some())
        {
            let token = key(&self.session_token, "session_token_file", "AWS_SESSION_TOKEN")?;
            client = client.with_token(token);
        }
        if let Some(endpoint) = &self.endpoint {
            client = client.with_endpoint(endpoint);
        }
        Ok(client)
    }
}
