//! What the hosts of a lab pass to each other through `objects`. Without that, nothing here does
//! anything, and `state/` is the only copy.
//!
//! With it, `state/` is each host's cache. A *parcel* is one of its directories in the object store.

mod commits;
mod equipment;
mod programs;
mod tasks;
mod upkeep;

use std::path::{Component, Path};
use std::{fs, io};

use serde::{Deserialize, Serialize};
use slowhound_model::digest;
use slowhound_model::error::{Context, Error, Result};
use slowhound_os::process::{Lock, remove_whole};
use slowhound_store::objects::{Fetched, Objects, archive};
use slowhound_store::{Mark, Parcel};
use tempfile::TempDir;
use tokio::task::spawn_blocking;

use super::Site;

/// In a directory: the hash of the parcel that it is a copy of.
const STAMP: &str = ".parcel";

/// In a kernel's directory. Its builder holds it, and `gc` respects it.
const LOCK: &str = "lock";

/// A kernel counts as there once this is.
const IMAGE: &str = "image";

#[derive(Default, Serialize, Deserialize)]
struct LabId(Option<String>);

impl Mark for LabId {
    const KIND: &str = "lab";
}

impl Site {
    pub(super) fn shares(&self) -> bool {
        self.lab.settings.objects.is_some()
    }

    /// Opened at its first use, so that commands which need none of it need no keys.
    async fn objects(&self) -> Result<&Objects> {
        self.objects.get_or_try_init(|| self.open_objects()).await
    }

    /// A host that looked in the wrong place would take every parcel for lost, and two labs in one
    /// place would collect each other's.
    async fn open_objects(&self) -> Result<Objects> {
        let place = self.lab.settings.objects.as_ref();
        let objects = Objects::open(place.ok_or_else(|| Error::lab("`objects` is not set"))?)?;
        let fresh = format!("{:032x}", rand::random::<u128>());
        let own = self.store.change_mark("", |it: &mut LabId| it.0.get_or_insert(fresh).clone());
        let (own, has_parcels) = (own.await?, self.store.has_parcels().await?);
        let place = &objects.place;
        match objects.owner().await? {
            Some(owner) if owner == own => {}
            Some(_) => {
                let error = Error::lab(format!("the object store {place} belongs to another lab"));
                return Err(error.hint("give each lab a directory or a prefix of its own"));
            }
            None if has_parcels => {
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
    pub(super) async fn disown_objects(&self) -> Result<()> {
        self.store.forget_parcels(None).await?;
        self.store.change_mark("", |it: &mut LabId| it.0 = None).await
    }

    /// So that a worker with the wrong settings says so at once, and takes no post.
    pub async fn require_objects(&self) -> Result<()> {
        if self.shares() {
            self.objects().await?;
        }
        Ok(())
    }

    /// On the file system of the state, so that what is unpacked there can be moved into place.
    fn scratch(&self) -> Result<TempDir> {
        let parent = self.lab.state().join("transit");
        fs::create_dir_all(&parent)
            .and_then(|()| tempfile::tempdir_in(&parent))
            .or_lab_at("write to", &parent)
    }

    /// The other hosts see it once the parcel is stored.
    async fn upload(&self, name: &str) -> Result<Parcel> {
        let (directory, scratch) = (self.lab.state().join(name), self.scratch()?);
        let (source, file) = (directory.clone(), scratch.path().join("parcel"));
        let _builder = lock_in(&directory).await?;
        let target = file.clone();
        let packed = spawn_blocking(move || archive::pack(&source, &[STAMP, LOCK], &target)).await;
        packed.or_lab_at("pack", &directory)?.or_lab_at("pack", &directory)?;
        let parcel = self.objects().await?.put(name, &file).await?;
        fs::write(directory.join(STAMP), &parcel.sha256).or_lab_at("write to", &directory)?;
        Ok(parcel)
    }

    /// For a directory that is named after its contents, or that never changes.
    async fn share_once(&self, name: &str) -> Result<()> {
        if self.lab.state().join(name).is_dir() && self.store.parcel(name).await?.is_none() {
            self.store.add_parcel(&self.upload(name).await?).await?;
        }
        Ok(())
    }

    /// Makes this host's directory a copy of the parcel, if there is one.
    async fn fetch(&self, name: &str) -> Result<()> {
        if !Path::new(name).components().all(|it| matches!(it, Component::Normal(_))) {
            return Err(Error::lab(format!("`{}` is not a parcel's name", name.escape_debug())));
        }
        let Some(parcel) = self.store.parcel(name).await? else { return Ok(()) };
        self.store.note_use_of(&parcel).await?;
        let directory = self.lab.state().join(name);
        let is_here =
            || fs::read_to_string(directory.join(STAMP)).is_ok_and(|it| it == parcel.sha256);
        if is_here() {
            return Ok(());
        }
        // Many machines of a host want one kernel at once. Names share locks, to keep those few.
        let turn = self.lab.lock_path(&format!("parcel-{}", &digest::of_value(&name)[..2]));
        let (_turn, _builder) = (Lock::exclusive(&turn).await?, lock_in(&directory).await?);
        if is_here() {
            return Ok(());
        }
        let scratch = self.scratch()?;
        let (file, fresh) = (scratch.path().join("parcel"), scratch.path().join("fresh"));
        if let Some(error) = self.download(&parcel, &file).await? {
            self.store.forget_parcel(&parcel).await?;
            return Err(error);
        }
        let target = directory.clone();
        let unpacking = spawn_blocking(move || {
            archive::unpack(&file, &fresh)?;
            fs::write(fresh.join(STAMP), parcel.sha256)?;
            move_into_place(&fresh, &target)
        });
        unpacking.await.or_lab_at("unpack", &directory)?.or_lab_at("unpack", &directory)
    }

    /// The inner error says that the object is of no use, and will not be later.
    async fn download(&self, parcel: &Parcel, file: &Path) -> Result<Option<Error>> {
        let objects = self.objects().await?;
        let problem = match objects.get(parcel, file).await? {
            Fetched::Whole => return Ok(None),
            Fetched::Missing => "is missing from",
            Fetched::Damaged => "does not match its hash in",
        };
        Ok(Some(Error::lab(format!(
            "{} {problem} the object store {}",
            parcel.name, objects.place
        ))))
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
