//! The object store: a directory or an S3 bucket. An object's key ends in its SHA-256, so nothing is
//! ever overwritten, and what is read is checked.

pub mod archive;
mod location;

use std::fs::File;
use std::io::{Read, Write};
use std::path::Path;
use std::sync::Arc;

use futures::TryStreamExt;
use object_store::buffered::BufWriter;
use object_store::path::Path as Key;
use object_store::{ObjectStore, ObjectStoreExt};
use sha2::{Digest, Sha256};
use slowhound_model::error::{Context, Error, Result};
use slowhound_model::text;
use slowhound_os::process::blocking;

pub use location::{Bucket, Location};

use crate::artifacts::Artifact;

const CHUNK_BYTES: u64 = 8 << 20;

/// Holds the id of the lab that the store belongs to.
const OWNER: &str = "slowhound-lab";

#[derive(Clone)]
pub struct Objects {
    store: Arc<dyn ObjectStore>,
    /// For people.
    pub place: String,
}

#[derive(Debug, PartialEq)]
pub enum Fetched {
    Whole,
    Missing,
    Damaged,
}

/// An object, as a listing shows it.
pub struct Listed {
    pub artifact: Artifact,
    pub written_at: i64,
}

fn key_of(artifact: &Artifact) -> Key {
    Key::from(format!("{}.{}", artifact.name, artifact.sha256))
}

impl Objects {
    pub fn open(place: &Location) -> Result<Self> {
        Ok(Self { store: place.open()?, place: place.to_string() })
    }

    /// A server's complaint may quote the request, with the key's id.
    fn failure(&self, verb: &str, cause: &object_store::Error) -> Error {
        let cause = match cause {
            object_store::Error::PermissionDenied { .. }
            | object_store::Error::Unauthenticated { .. } => "it refuses the keys".to_owned(),
            cause => text::one_line(cause.to_string().split('<').next().unwrap_or_default()),
        };
        Error::lab(format!("cannot {verb} the object store {}: {cause}", self.place))
    }

    pub async fn owner(&self) -> Result<Option<String>> {
        match async { self.store.get(&OWNER.into()).await?.bytes().await }.await {
            Ok(bytes) => Ok(Some(String::from_utf8_lossy(&bytes).into_owned())),
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            Err(cause) => Err(self.failure("read", &cause)),
        }
    }

    pub async fn set_owner(&self, lab: &str) -> Result<()> {
        let written = self.store.put(&OWNER.into(), lab.to_owned().into()).await;
        written.map(drop).map_err(|cause| self.failure("write to", &cause))
    }

    /// Of any size: it is never in memory whole.
    pub async fn put(&self, name: &str, path: &Path) -> Result<Artifact> {
        let (mut hash, mut bytes) = (Sha256::new(), 0);
        let mut file = File::open(path).or_lab_at("read", path)?;
        let hashing = || {
            while let Some(chunk) = next_chunk(&mut file)? {
                bytes += chunk.len() as i64;
                hash.update(chunk);
            }
            std::io::Result::Ok(())
        };
        blocking(hashing).or_lab_at("read", path)?;
        let artifact = Artifact { name: name.into(), sha256: hex::encode(hash.finalize()), bytes };
        let (file, key) = (File::open(path).or_lab_at("read", path)?, key_of(&artifact));
        // A task of its own, so that an upload whose caller is cancelled still ends one way or the other.
        tokio::spawn(self.clone().upload(file, key)).await.or_lab_at("upload", path)??;
        Ok(artifact)
    }

    async fn upload(self, mut file: File, key: Key) -> Result<()> {
        let failure = |cause| self.failure("write to", &cause);
        let mut writer = BufWriter::new(Arc::clone(&self.store), key);
        let writing = async {
            while let Some(chunk) = next_chunk(&mut file).or_lab("cannot read an artifact")? {
                writer.put(chunk.into()).await.map_err(failure)?;
            }
            Ok(())
        };
        if let Err(error) = writing.await {
            // A server keeps the parts of an unfinished upload, and bills for them.
            let _ = writer.abort().await;
            return Err(error);
        }
        // It aborts the upload itself if it fails.
        let ended = tokio::io::AsyncWriteExt::shutdown(&mut writer).await;
        ended.map_err(|cause| match cause.downcast::<object_store::Error>() {
            Ok(cause) => failure(cause),
            Err(cause) => Error::lab(format!("cannot write to {}: {cause}", self.place)),
        })
    }

    pub async fn get(&self, artifact: &Artifact, path: &Path) -> Result<Fetched> {
        let failure = |cause| self.failure("read", &cause);
        let mut chunks = match self.store.get(&key_of(artifact)).await {
            Err(object_store::Error::NotFound { .. }) => return Ok(Fetched::Missing),
            found => found.map_err(failure)?.into_stream(),
        };
        let (mut file, mut hash) = (File::create(path).or_lab_at("write", path)?, Sha256::new());
        while let Some(chunk) = chunks.try_next().await.map_err(failure)? {
            hash.update(&chunk);
            file.write_all(&chunk).or_lab_at("write", path)?;
        }
        let is_whole = hex::encode(hash.finalize()) == artifact.sha256;
        Ok(if is_whole { Fetched::Whole } else { Fetched::Damaged })
    }

    pub async fn delete(&self, artifact: &Artifact) -> Result<()> {
        match self.store.delete(&key_of(artifact)).await {
            Ok(()) | Err(object_store::Error::NotFound { .. }) => Ok(()),
            Err(cause) => Err(self.failure("delete from", &cause)),
        }
    }

    /// Files that slowhound would not have named so are left out.
    pub async fn list(&self, directory: &str) -> Result<Vec<Listed>> {
        let listed = self.store.list(Some(&directory.into())).try_collect::<Vec<_>>().await;
        let own = |object: object_store::ObjectMeta| {
            let (name, sha256) = object.location.as_ref().rsplit_once('.')?;
            hex::decode(sha256).ok().filter(|hash| hash.len() == Sha256::output_size())?;
            let artifact =
                Artifact { name: name.into(), sha256: sha256.into(), bytes: object.size as i64 };
            Some(Listed { artifact, written_at: object.last_modified.timestamp() })
        };
        let listed = listed.map_err(|cause| self.failure("list", &cause))?;
        Ok(listed.into_iter().filter_map(own).collect())
    }
}

fn next_chunk(file: &mut File) -> std::io::Result<Option<Vec<u8>>> {
    let mut chunk = Vec::new();
    Ok((file.take(CHUNK_BYTES).read_to_end(&mut chunk)? > 0).then_some(chunk))
}
