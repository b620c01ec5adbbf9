//! `slowhound programs`

use serde_json::json;
use slowhound_model::arch::Arch;
use slowhound_model::error::Result;
use slowhound_model::suite::Program;
use slowhound_model::text::table::Table;
use slowhound_model::text::{format, short_hash};
use slowhound_runner::machine::KitCopy;
use slowhound_service::lab::Lab;
use tracing::{info, warn};

use super::output::Output;
use super::session::Session;

const USUAL_PACKAGES: [&str; 10] = [
    "rt-tests",
    "stress-ng",
    "fio",
    "e2fsprogs",
    "xfsprogs",
    "btrfs-progs",
    "f2fs-tools",
    "mdadm",
    "dash",
    "coreutils",
];

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the copies that benchmarks run from (the default)
    List,
    /// Copy each program again from the host; one that has changed starts a new series
    Refresh,
    /// Unpack Debian's packages of another architecture into the lab, without installing them
    Fetch {
        /// Such as `arm64`
        #[arg(long, value_parser = super::arguments::arch)]
        arch: &'static Arch,
        /// [default: those of hackbench, stress-ng, fio, the file systems' tools and a shell]
        #[arg(value_name = "PACKAGE")]
        packages: Vec<String>,
    },
}

pub async fn run(session: &Session, command: Option<Command>) -> Result<Output> {
    let lab = session.lab()?;
    if let Some(Command::Fetch { arch, packages }) = command {
        return fetch(&lab, arch, packages).await;
    }
    let app = match lab.settings.objects {
        Some(_) => Some(session.app_without_trees().await?),
        None => None,
    };
    if let Some(app) = app {
        app.artifacts().receive_programs().await?;
    }
    if let Some(Command::Refresh) = command {
        let changed = refresh(&lab)?;
        if let Some(app) = app {
            app.artifacts().share_programs(&changed).await?;
        }
    }
    let (mut table, mut entries) = (Table::new(&["program", "digest", "copied from"]), Vec::new());
    for program in lab.all_programs() {
        lab.warning_about(&program).inspect(|it| warn!("{it}"));
        let name = program.name();
        let KitCopy { kit, arch, digest, source, package, .. } = program;
        table.row(&[&name, short_hash(&digest), &source.to_string_lossy()]);
        entries.push(
            json!({ "name": kit.name, "arch": arch, "package": package, "digest": digest, "source": source }),
        );
    }
    let text = table.or("No copies yet. A program is copied when it is first used.");
    Ok(Output::new(text, json!({ "programs": entries })))
}

async fn fetch(lab: &Lab, arch: &'static Arch, mut packages: Vec<String>) -> Result<Output> {
    if packages.is_empty() {
        packages = USUAL_PACKAGES.map(str::to_owned).into();
    }
    let system = lab.system(arch);
    let count = system.fetch(&packages).await?;
    let text = format!(
        "Unpacked {} for {arch} in {}.\n",
        format::count(count, "package"),
        system.root.display()
    );
    Ok(Output::new(text, json!({ "arch": arch, "directory": system.root, "packages": count })))
}

/// Returns the names of those that have changed.
fn refresh(lab: &Lab) -> Result<Vec<String>> {
    let mut changed = Vec::new();
    for old in lab.all_programs().into_iter().filter(|it| !Program::is_kit(&it.kit)) {
        let Ok(originals) = lab.originals_of(&old.kit, old.arch) else {
            warn!("{} is no longer on this host; the lab keeps its copy", old.name());
            continue;
        };
        if lab.programs(old.arch).take(&old.kit, &originals)?.digest != old.digest {
            info!("{} has changed, and starts a new series", old.name());
            changed.push(old.name());
        }
    }
    Ok(changed)
}
