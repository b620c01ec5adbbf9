//! Kernels, logs, programs and commits: where they are kept, and how the hosts of a lab pass them on.
//!
//! Without `objects`, `state/` is the only copy. With it, `state/` is each host's cache, and an
//! artifact is one of its directories in the object store.

mod commits;
mod costs;
mod inspection;
mod integrity;
mod kernels;
mod logs;
mod programs;
mod retention;
mod tasks;
mod untrusted;
mod upkeep;

use std::path::{Component, Path};
use std::{fs, io};

use serde::{Deserialize, Serialize};
use slowhound_model::digest;
use slowhound_model::error::{Context, Error, Result};
use slowhound_os::process::{Lock, remove_whole};
use slowhound_runner::git::Mirror;
use slowhound_store::objects::{Fetched, Objects, archive};
use slowhound_store::{Artifact, KvValue, Leases, Store};
use tempfile::TempDir;
use tokio::sync::OnceCell;
use tokio::task::spawn_blocking;

pub use costs::BootCosts;
pub use kernels::{BuiltFor, Kernels, kernels_of};

pub(crate) use retention::{Needs, commit_of, directories_in, kernels_in, name_of};

use crate::lab::Lab;

/// In a directory: the hash of the artifact that it is a copy of.
const STAMP: &str = ".parcel";

/// In a kernel's directory. Its builder holds it, and `gc` respects it.
const LOCK: &str = "lock";

/// A kernel counts as there once this is.
const IMAGE: &str = "image";

#[derive(Default, Serialize, Deserialize)]
struct LabId(Option<String>);

impl KvValue for LabId {
    const KIND: &str = "lab";
}

#[derive(Clone, Copy)]
pub struct Artifacts<'a> {
    pub(crate) lab: &'a Lab,
    pub(crate) store: &'a Store,
    pub(crate) mirror: &'a Mirror,
    pub(crate) leases: &'a Leases,
    pub(crate) objects: &'a OnceCell<Objects>,
}

impl Artifacts<'_> {
    /// Opened at its first use, so that commands which need none of it need no keys.
    async fn objects(&self) -> Result<&Objects> {
        self.objects.get_or_try_init(|| self.open_objects()).await
    }

    /// A host that looked in the wrong place would take every artifact for lost, and two labs in one
    /// place would collect each other's.
    async fn open_objects(&self) -> Result<Objects> {
        let place = self.lab.settings.objects.as_ref();
        let objects = Objects::open(place.ok_or_else(|| Error::lab("`objects` is not set"))?)?;
        let fresh = format!("{:032x}", rand::random::<u128>());
        let own = self.store.kv_update("", |it: &mut LabId| it.0.get_or_insert(fresh).clone());
        let (own, has_artifacts) = (own.await?, self.store.has_artifacts().await?);
        let place = &objects.place;
        match objects.owner().await? {
            Some(owner) if owner == own => {}
            Some(_) => {
                let error = Error::lab(format!("the object store {place} belongs to another lab"));
                return Err(error.hint("give each lab a directory or a prefix of its own"));
            }
            None if has_artifacts => {
                let error =
                    Error::lab(format!("{place} is not the object store that this lab has used"));
                return Err(error.hint(
                    "`objects` must lead every host to the same files; if they are lost, run `slowhound gc --forget-objects`",
                ));
            }
            None => objects.set_owner(&own).await?,
        }
        Ok(objects)
    }

    /// From now on, the object store that it has used is another lab's.
    pub(crate) async fn disown_objects(&self) -> Result<()> {
        self.store.forget_artifacts(None).await?;
        self.store.kv_update("", |it: &mut LabId| it.0 = None).await
    }

    /// So that a worker with the wrong settings says so at once, and takes no executor.
    pub async fn require_objects(&self) -> Result<()> {
        if self.lab.shares() {
            self.objects().await?;
        }
        Ok(())
    }

    /// On the file system of the state, so that what is unpacked there can be moved into place.
    pub(crate) fn scratch(&self) -> Result<TempDir> {
        let parent = self.lab.state().join("transit");
        fs::create_dir_all(&parent)
            .and_then(|()| tempfile::tempdir_in(&parent))
            .or_lab_at("write to", &parent)
    }

    /// The other hosts see it once the artifact is stored.
    async fn upload(&self, name: &str) -> Result<Artifact> {
        let (directory, scratch) = (self.lab.state().join(name), self.scratch()?);
        let (source, file) = (directory.clone(), scratch.path().join("artifact"));
        let _builder = lock_in(&directory).await?;
        let target = file.clone();
        let packed = spawn_blocking(move || archive::pack(&source, &[STAMP, LOCK], &target)).await;
        packed.or_lab_at("pack", &directory)?.or_lab_at("pack", &directory)?;
        let artifact = self.objects().await?.put(name, &file).await?;
        fs::write(directory.join(STAMP), &artifact.sha256).or_lab_at("write to", &directory)?;
        Ok(artifact)
    }

    /// For a directory that is named after its contents, or that never changes.
    async fn share_once(&self, name: &str) -> Result<()> {
        if self.lab.state().join(name).is_dir() && self.store.artifact(name).await?.is_none() {
            self.store.add_artifact(&self.upload(name).await?).await?;
        }
        Ok(())
    }

    /// Makes this host's directory a copy of the artifact, if there is one.
    async fn fetch(&self, name: &str) -> Result<()> {
        if !Path::new(name).components().all(|it| matches!(it, Component::Normal(_))) {
            return Err(Error::lab(format!("`{}` is not an artifact's name", name.escape_debug())));
        }
        let Some(artifact) = self.store.artifact(name).await? else { return Ok(()) };
        self.store.note_use_of(&artifact).await?;
        let directory = self.lab.state().join(name);
        let is_here =
            || fs::read_to_string(directory.join(STAMP)).is_ok_and(|it| it == artifact.sha256);
        if is_here() {
            return Ok(());
        }
        // Many machines of a host want one kernel at once. Names share locks, to keep those few.
        let lock = self.lab.lock_path(&format!("parcel-{}", &digest::of_value(&name)[..2]));
        let (_lock, _builder) = (Lock::exclusive(&lock).await?, lock_in(&directory).await?);
        if is_here() {
            return Ok(());
        }
        let scratch = self.scratch()?;
        let (file, fresh) = (scratch.path().join("artifact"), scratch.path().join("fresh"));
        if let Some(error) = self.download(&artifact, &file).await? {
            self.store.forget_artifact(&artifact).await?;
            return Err(error);
        }
        let target = directory.clone();
        let unpacking = spawn_blocking(move || {
            archive::unpack(&file, &fresh)?;
            fs::write(fresh.join(STAMP), artifact.sha256)?;
            move_into_place(&fresh, &target)
        });
        unpacking.await.or_lab_at("unpack", &directory)?.or_lab_at("unpack", &directory)
    }

    /// The inner error says that the object is of no use, and will not be later.
    async fn download(&self, artifact: &Artifact, file: &Path) -> Result<Option<Error>> {
        let objects = self.objects().await?;
        let problem = match objects.get(artifact, file).await? {
            Fetched::Whole => return Ok(None),
            Fetched::Missing => "is missing from",
            Fetched::Damaged => "does not match its hash in",
        };
        let (name, place) = (&artifact.name, &objects.place);
        Ok(Some(Error::lab(format!("{name} {problem} the object store {place}"))))
    }
}

async fn lock_in(directory: &Path) -> Result<Option<Lock>> {
    let path = directory.join(LOCK);
    if path.exists() { Lock::exclusive(&path).await.map(Some) } else { Ok(None) }
}

/// A directory that is there keeps its lock, and may have a boot reading it.
fn move_into_place(fresh: &Path, directory: &Path) -> io::Result<()> {
    if !directory.exists() {
        fs::create_dir_all(directory.parent().unwrap_or(directory))?;
        return fs::rename(fresh, directory);
    }
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        let name = entry.file_name();
        if entry.file_type()?.is_dir() {
            remove_whole(&entry.path()).map_err(io::Error::other)?;
        } else if name == STAMP || (name != LOCK && !fresh.join(name).exists()) {
            fs::remove_file(entry.path())?;
        }
    }
    let mut names =
        fs::read_dir(fresh)?.map(|it| Ok(it?.file_name())).collect::<io::Result<Vec<_>>>()?;
    names.sort_by_key(|name| (name == STAMP, name == IMAGE));
    names.iter().try_for_each(|name| fs::rename(fresh.join(name), directory.join(name)))
}
