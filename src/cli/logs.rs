//! `slowhound logs`

use serde_json::json;
use slowhound_model::error::Result;
use slowhound_model::id::RequestId;
use slowhound_service::view::View;

use super::output::Output;
use super::session::Session;

#[derive(clap::Args)]
pub struct Args {
    /// As `slowhound status` lists it
    request: RequestId,
}

pub async fn run(session: &Session, Args { request }: Args) -> Result<Output> {
    let files: Vec<String> = match &session.remote {
        Some(lab) => {
            let names: Vec<String> = lab.list(&format!("requests/{request}/logs"), "files").await?;
            names.iter().map(|name| format!("{}/requests/{request}/logs/{name}", lab.url)).collect()
        }
        None => {
            let app = session.app_without_trees().await?;
            let (names, directory) =
                (View::of(app).logs(request).await?, app.artifacts().logs_directory(request));
            names.iter().map(|name| directory.join(name).display().to_string()).collect()
        }
    };
    let text = match files.is_empty() {
        true => "It has no logs, or `gc` has dropped them.\n".to_owned(),
        false => files.iter().map(|path| format!("{path}\n")).collect(),
    };
    Ok(Output::new(text, json!({ "request": request, "files": files })))
}
