//! `slowhound demo`

use std::fs;
use std::path::PathBuf;

use serde_json::json;
use slowhound_model::arch::{self, Arch};
use slowhound_model::error::{Context, Error, Result};
use slowhound_model::id::{FindingId, RequestId};
use slowhound_model::request::Culprit;
use slowhound_model::text::{self, short_hash};
use slowhound_service::app::App;
use slowhound_service::demo::PlantKind;
use slowhound_service::lab::{self, Listen};
use slowhound_service::serve::Watcher;
use slowhound_service::{demo, mail};
use slowhound_store::Topic;

use super::output::Output;
use super::session::Session;
use super::{doctor, serve};
use crate::web;

#[derive(clap::Args)]
pub struct Args {
    /// Where the demo keeps its repository, lab and kernels [default: ~/.cache/slowhound/demo]
    #[arg(long)]
    dir: Option<PathBuf>,
    /// A Linux tree, checkout or tarball [default: the linux-source package]
    #[arg(long, value_name = "TREE")]
    linux: Option<PathBuf>,
    /// Picks the slowdown's subsystem and its place in the history
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,
    /// Plants a counter that all CPUs write, and not a delay. On x86-64 it takes QEMU 10
    #[arg(long)]
    sharing: bool,
    /// `x86_64` or `arm64` [default: the host's]
    #[arg(long, value_parser = super::arguments::arch)]
    arch: Option<&'static Arch>,
}

pub async fn run(session: &Session, args: Args) -> Result<Output> {
    let directory = match (args.dir, &session.lab_option) {
        (Some(directory), _) => directory,
        (None, Some(lab)) => lab.join("demo"),
        (None, None) => lab::user_directory("XDG_CACHE_HOME", ".cache")?.join("demo"),
    };
    let arch = args.arch.unwrap_or(arch::NATIVE);
    doctor::require_for_demo(arch)?;
    let kind = if args.sharing { PlantKind::Counter } else { PlantKind::Delay(arch) };
    let stage = demo::set_stage(&directory, args.linux.as_deref(), (kind, arch), args.seed).await?;

    // From here on, this is `serve --once --again`.
    let app = session.app_at(&stage.lab).await?;
    let round = Watcher::new(app, true, session.terminal.shared()).await?.round(true).await?;
    let mut output = serve::output_of(app, &round).await?;
    if output.status != 0 {
        return Ok(output);
    }

    let (mut culprit, mut finding, mut report) = (None, None, None);
    if let Some((row, answer)) = round.answers.iter().rfind(|it| !it.1.culprits.is_empty())
        && let Some(found) = answer.culprits.first()
    {
        culprit = found.suspect.commit();
        (finding, report) = Some(report_of(app, row.id, found).await?).unzip();
    }
    if let Some(path) = &report {
        let mail = fs::read_to_string(path).or_lab_at("read", path)?;
        let (headers, body) = mail.split_once("\n\n").unwrap_or_default();
        let headers = headers.replace("\n ", " ");
        let subject = headers.lines().find(|line| line.starts_with("Subject:")).unwrap_or_default();
        output.text += &format!("\nThe report, {}:\n\n{subject}\n\n{body}", path.display());
    }
    let verdict = match culprit == Some(&stage.planted) {
        true => "The culprit is the planted commit.",
        false => "The planted commit was NOT found.",
    };
    output.text += &format!(
        "\nPlanted: {} ({}), among {} commits\nCulprit: {}\n{verdict}\n",
        short_hash(&stage.planted),
        stage.subsystem,
        stage.commits,
        culprit.map_or("none", short_hash),
    );
    if let Some(id) = finding {
        let program = std::env::args().next().unwrap_or_else(|| "slowhound".to_owned());
        let serve =
            text::shell_line([&*program, "serve", "--lab", &app.lab.root.to_string_lossy()]);
        let page = format!("findings/{id}");
        let link = web::sign_in_link(&app.lab.settings, &app.store, Listen::USUAL, &page).await?;
        output.text +=
            &format!("\nTo see its finding in a browser, run\n\n  {serve}\n\nand open {link}\n");
        output.json["link"] = json!(link);
    }
    output.json["finding"] = json!(finding);
    output.json["planted"] = json!(stage.planted);
    output.json["culprit"] = json!(culprit);
    output.json["report"] = json!(report);
    output.json["subsystem"] = json!(stage.subsystem);
    output.json["lab"] = json!(app.lab.root);
    Ok(output)
}

/// The finding's id, and the file of its report. An earlier seed may have planted the same patch.
/// The lab then knows it again, and writes no second mail by itself.
async fn report_of(
    app: &App,
    request: RequestId,
    culprit: &Culprit,
) -> Result<(FindingId, PathBuf)> {
    let findings = app.store.findings().await?;
    let mut sightings = findings.iter().flat_map(|it| it.sightings().map(move |seen| (it, seen)));
    let (stored, seen) = sightings
        .rfind(|(_, seen)| seen.culprit() == Some(culprit))
        .ok_or_else(|| Error::lab("the finding was not stored"))?;
    let mut mails = app.store.mails_about(stored.id).await?;
    let (Some(tree), true) = (app.lab.settings.trees.first(), stored.request != request) else {
        let mail = mails.pop().ok_or_else(|| Error::lab("no mail was written"))?;
        return Ok((stored.id, mail::file_of(&app.lab, &mail)?));
    };
    let key = format!("demo {request}");
    let topic = Topic::new(key, Some(stored.id), Some(tree.name.clone()));
    let mail = mail::report_to_tree(app.mailer(), tree, &topic, seen.request).await?;
    Ok((stored.id, mail::file_of(&app.lab, &mail)?))
}
