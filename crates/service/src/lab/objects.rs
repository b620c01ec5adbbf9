//! `objects:`, where the hosts of a lab leave files for each other.

use std::path::Path;

use slowhound_model::error::Result;
use slowhound_model::yaml::Node;
use slowhound_os::file::path_from;
use slowhound_store::objects::{Bucket, Location};
use url::Url;

use super::keys;
use super::serving::read_secret;

pub(super) fn read(node: &Node, lab: &Path) -> Result<Location> {
    let Ok(text) = node.text() else {
        let fields = keys::OBJECTS.fields_of(node)?;
        let secret = |name| fields.optional(name, |node| read_secret(node, lab, 1));
        return Ok(Location::S3(Bucket {
            endpoint: fields.optional("endpoint", read_endpoint)?,
            region: fields.optional("region", read_region)?,
            key_id: secret("key_id_file")?,
            secret: secret("secret_file")?,
            session_token: secret("session_token_file")?,
            ..read_bucket(fields.required("url")?)?
        }));
    };
    match text.contains("://") {
        true => read_bucket(node).map(Location::S3),
        false => Ok(Location::Directory(path_from(lab, text))),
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

fn read_endpoint(node: &Node) -> Result<String> {
    let url = read_url(node, &["https", "http"], "an address such as https://s3.example.org")?;
    Ok(url.as_str().trim_end_matches('/').to_owned())
}

fn read_region(node: &Node) -> Result<String> {
    node.parse(|text| {
        super::search_path::is_name(text)
            .then(|| text.to_owned())
            .ok_or("a region, such as us-east-1")
    })
}
