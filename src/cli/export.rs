//! `slowhound export`

use serde_json::{Value, json};

use super::measuring::expecting;
use super::sources::Sources;
use super::writing::Destination;
use super::{Output, Session};
use crate::error::Result;
use crate::text::units::Parsed;
use crate::{clock, exchange};

#[derive(clap::Args)]
#[command(after_help = "With no file and no stored result named, it exports the whole lab.")]
pub struct Args {
    #[command(flatten)]
    sources: Sources,
    /// [default: by the ending of --output, else json]
    #[arg(long)]
    format: Option<Form>,
    #[command(flatten)]
    destination: Destination,
    /// For KCIDB: the name that KernelCI has given the lab
    #[arg(long, value_name = "NAME", default_value = "slowhound", value_parser = expecting(origin))]
    origin: String,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Form {
    Csv,
    Json,
    /// The Phoronix Test Suite's composite.xml
    #[value(alias = "xml")]
    Phoronix,
    /// KernelCI's JSON
    Kcidb,
}

fn origin(text: &str) -> Parsed<String> {
    let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_';
    let name = (!text.is_empty() && text.chars().all(is_allowed)).then(|| text.to_owned());
    name.ok_or("a name of small letters, digits and `_`")
}

pub async fn run(session: &Session, args: Args) -> Result<Output> {
    let (results, _) = args.sources.read(session, &args.destination).await?;
    let of_json = |json: Value| (format!("{json:#}\n"), json);
    let of_text = |text: String| (text.clone(), json!({ "text": text }));
    let (text, json) = match (args.format, &*args.destination.ending()) {
        (Some(Form::Csv), _) | (None, "csv") => of_text(exchange::to_csv(&results)),
        (Some(Form::Phoronix), _) | (None, "xml") => {
            of_text(exchange::to_phoronix(&results, clock::now()))
        }
        (Some(Form::Kcidb), _) => of_json(exchange::to_kcidb(&results, &args.origin)),
        (Some(Form::Json) | None, _) => of_json(exchange::to_json(&results)),
    };
    args.destination.output(text, json)
}
