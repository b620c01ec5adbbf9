//! `slowhound init`

use std::path::{Path, PathBuf};

use serde_json::json;
use slowhound_model::error::Result;
use slowhound_runner::git;
use slowhound_service::lab::{Lab, Preset, SETTINGS_FILE};

use super::output::Output;
use super::session::Session;

#[derive(clap::Args)]
pub struct Args {
    /// Where to make it [default: the --lab directory, else this one]
    dir: Option<PathBuf>,
    /// Write settings that work as they are
    #[arg(long)]
    preset: Option<Name>,
    /// The tree that it is for [default for `laptop`: the checkout that you are in]
    #[arg(long, value_name = "URL", requires = "preset")]
    url: Option<String>,
    /// That tree's branch [default: the one that a checkout is on, else master]
    #[arg(long, requires = "preset")]
    branch: Option<String>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Name {
    /// Your own checkout
    Laptop,
    /// A subsystem's tree, by default mm, with mainline beside it
    Subsystem,
    /// Mainline, linux-next and the stable series
    Mainline,
}

pub async fn run(session: &Session, args: Args) -> Result<Output> {
    let root = args.dir.or(session.lab_option.clone()).unwrap_or_else(|| ".".into());
    let is_new = !root.join(SETTINGS_FILE).exists();
    let lab = Lab::open(&root)?;
    let mut next = format!(
        "List your trees in {SETTINGS_FILE}, then run `slowhound doctor` and `slowhound serve` there."
    );
    if let Some(name) = args.preset {
        let place = args.url.as_deref().or((name == Name::Laptop).then_some("."));
        let (url, branch) = match place {
            Some(place) if let Some((top, branch)) = checkout_at(Path::new(place)).await => {
                (Some(top), branch)
            }
            _ => (args.url, None),
        };
        let preset = match name {
            Name::Laptop => Preset::Laptop,
            Name::Subsystem => Preset::Subsystem,
            Name::Mainline => Preset::Mainline,
        };
        lab.apply(preset, url.as_deref(), args.branch.or(branch).as_deref())?;
        next = "There, `slowhound doctor` checks it, `slowhound plan` totals its cost, and `slowhound serve` runs it.".to_owned();
    }
    let done =
        if is_new || args.preset.is_some() { "Made a lab in" } else { "There is a lab already in" };
    let text = format!("{done} {}.\n{next}\n", lab.root.display());
    Ok(Output::new(text, json!({ "lab": lab.root, "created": is_new })))
}

/// The absolute path of a repository on this host, and the branch that it is on.
async fn checkout_at(directory: &Path) -> Option<(String, Option<String>)> {
    let ask = async |arguments: &[&str]| {
        let said = git::run(git::command(directory).args(arguments), "").await.ok()?;
        Some(said.trim_end_matches('\n').to_owned())
    };
    let git_dir = ask(&["rev-parse", "--absolute-git-dir"]).await?;
    let top = ask(&["rev-parse", "--show-toplevel"]).await.unwrap_or(git_dir);
    Some((top, ask(&["symbolic-ref", "--short", "HEAD"]).await))
}
