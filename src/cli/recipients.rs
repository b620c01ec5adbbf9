//! `slowhound recipients`

use std::path::PathBuf;

use serde_json::{Map, Value, json};
use slowhound_model::error::Result;
use slowhound_runner::git::{self, UserRepository};
use slowhound_service::mail;
use slowhound_service::mail::maintainers::Contact;

use super::arguments::resolve;
use super::output::Output;
use super::session::Session;

#[derive(clap::Args)]
pub struct Args {
    /// The commit whose report it would be
    #[arg(default_value = "HEAD")]
    commit: String,
    /// Instead, who maintains this file or directory; may be repeated
    #[arg(long = "path", value_name = "PATH")]
    paths: Vec<String>,
    /// Your checkout, whose HEAD has the MAINTAINERS and the .mailmap
    #[arg(long, value_name = "DIR", default_value = ".")]
    repo: PathBuf,
}

pub async fn run(session: &Session, args: Args) -> Result<Output> {
    let app = session.app().await?;
    let commit = resolve(&args.repo, &args.commit, "not a revision").await?;
    let rules = resolve(&args.repo, "HEAD", "not a revision").await?;
    app.mirror.copy_from(&UserRepository::open(&args.repo).await?, &[&commit, &rules]).await?;
    if args.paths.is_empty() {
        let (text, json) = listed(&mail::concerned_by(app.mailer(), &rules, &commit).await?, "");
        return Ok(Output::new(text, json!({ "recipients": json })));
    }
    let (mut text, mut by_path) = (String::new(), Map::new());
    for path in args.paths {
        let files = git::files_at(&args.repo, None, &path).await?;
        // As the kernel's script does, a lone file is searched for the keywords.
        let contents = match &files[..] {
            [file] if file != "MAINTAINERS" => app.mirror.text_at(&rules, file).await?,
            _ => String::new(),
        };
        let (own, json) =
            listed(&mail::contacts_for(app.mailer(), &rules, files, contents).await?, "  ");
        text += &format!("{path}\n{own}");
        by_path.insert(path, json);
    }
    Ok(Output::new(text, json!({ "paths": by_path })))
}

fn listed(contacts: &[Contact], indent: &str) -> (String, Value) {
    let line = |Contact { person, is_list }: &Contact| match &*person.name {
        "" => format!("{indent}{}{}\n", person.address, if *is_list { " (list)" } else { "" }),
        name => format!("{indent}{name} <{}>\n", person.address),
    };
    let entry = |it: &Contact| json!({ "name": it.person.name, "address": it.person.address, "list": it.is_list });
    (contacts.iter().map(line).collect(), contacts.iter().map(entry).collect())
}
