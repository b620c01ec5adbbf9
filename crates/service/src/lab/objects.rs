//! `objects:`, where the hosts of a lab leave files for each other.

use std::path::Path;

use schemars::JsonSchema;
use serde::Deserialize;
use slowhound_model::error::Result;
use slowhound_model::readers;
use slowhound_model::yaml::{Maybe, Node, One, read};
use slowhound_os::file::path_from;
use slowhound_store::objects::{Bucket, Location};
use url::Url;

use super::search_path::is_name;
use super::values::Secret;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "`objects`, as a map")]
struct BucketKeys {
    /// Required: `s3://BUCKET[/PREFIX]`
    #[serde(with = "One::<BucketUrl>")]
    url: Bucket,
    /// The server, such as `https://s3.example.org`. By default Amazon's
    #[serde(with = "Maybe::<Endpoint>")]
    endpoint: Option<String>,
    /// By default `$AWS_REGION`, `$AWS_DEFAULT_REGION` or `us-east-1`
    #[serde(with = "Maybe::<Region>")]
    region: Option<String>,
    /// A file with the key's id, in place of `$AWS_ACCESS_KEY_ID`
    #[serde(rename = "key_id_file", with = "Maybe::<Secret>")]
    key_id: Option<String>,
    /// A file with its secret, in place of `$AWS_SECRET_ACCESS_KEY`
    #[serde(rename = "secret_file", with = "Maybe::<Secret>")]
    secret: Option<String>,
    /// A file with the token of a temporary key, in place of `$AWS_SESSION_TOKEN`
    #[serde(rename = "session_token_file", with = "Maybe::<Secret>")]
    session_token: Option<String>,
}

readers! {
    pub Objects: Location as BucketKeys = read_location;
    BucketUrl: Bucket = |node, _| read_bucket(node);
    Endpoint: String = |node, _| {
        let url = read_url(node, &["https", "http"], "an address such as https://s3.example.org")?;
        Ok(url.as_str().trim_end_matches('/').to_owned())
    };
    Region: String = |node, _| node.parse(|text| {
        is_name(text).then(|| text.to_owned()).ok_or("a region, such as us-east-1")
    });
}

fn read_location(node: &Node, lab: &Path) -> Result<Location> {
    match node.text() {
        Ok(url) if url.contains("://") => read_bucket(node).map(Location::S3),
        Ok(path) => Ok(Location::Directory(path_from(lab, path))),
        Err(_) => {
            let BucketKeys { url, endpoint, region, key_id, secret, session_token } =
                read(node, lab)?;
            Ok(Location::S3(Bucket { endpoint, region, key_id, secret, session_token, ..url }))
        }
    }
}

/// The error does not repeat the text, which may hold a key.
fn read_url(node: &Node, schemes: &[&str], expected: &str) -> Result<Url> {
    let is_plain = |url: &Url| {
        schemes.contains(&url.scheme())
            && url.has_host()
            && (url.username(), url.password(), url.query(), url.fragment())
                == ("", None, None, None)
    };
    let url = Url::parse(node.text()?).ok().filter(is_plain);
    url.ok_or_else(|| node.error(format!("expected {expected}, without any key in it")))
}

fn read_bucket(node: &Node) -> Result<Bucket> {
    let url = read_url(node, &["s3"], "s3://BUCKET or s3://BUCKET/PREFIX")?;
    Ok(Bucket {
        name: url.host_str().unwrap_or_default().to_owned(),
        prefix: url.path().trim_matches('/').to_owned(),
        ..Bucket::default()
    })
}
