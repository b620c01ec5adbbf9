//! `slowhound export`

use serde_json::json;
use slowhound_model::error::Result;
use slowhound_os::clock;
use slowhound_store::exchange::{Export, parse_origin};

use super::arguments::expecting;
use super::output::Output;
use super::remote;
use super::session::Session;
use super::sources::Sources;
use super::writing::Destination;

#[derive(clap::Args)]
#[command(after_help = "With no file and no stored result named, it exports the whole lab.")]
pub struct Args {
    #[command(flatten)]
    sources: Sources,
    /// [default: by the ending of --output, else json]
    #[arg(long)]
    format: Option<Export>,
    #[command(flatten)]
    destination: Destination,
    /// For KCIDB: the name that KernelCI has given the lab
    #[arg(long, value_name = "NAME", default_value = "slowhound", value_parser = expecting(parse_origin))]
    origin: String,
}

pub async fn run(session: &Session, args: Args) -> Result<Output> {
    let format = args.format.unwrap_or(match &*args.destination.ending() {
        "csv" => Export::Csv,
        "xml" => Export::Phoronix,
        _ => Export::Json,
    });
    let text = match &session.remote {
        Some(lab) => {
            let (sources, format) = (args.sources.query()?, remote::query(&[("format", format)])?);
            lab.text(&format!("export?{sources}&{format}&origin={}", args.origin)).await?
        }
        None => {
            let (results, _) = args.sources.read(session, &args.destination).await?;
            format.write(&results, &args.origin, clock::now())
        }
    };
    let json = match format {
        _ if !session.wants_json => json!({}),
        Export::Csv | Export::Phoronix => json!({ "text": text }),
        Export::Json | Export::Kcidb => serde_json::from_str(&text).unwrap_or_default(),
    };
    args.destination.output(text, json)
}
