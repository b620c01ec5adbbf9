//! `slowhound schema`

use serde_json::{Map, Value, json};
use slowhound_model::error::Result;
use slowhound_model::job;
use slowhound_model::suite::{Kind, METRIC_KEYS, SUITE_KEYS};
use slowhound_runner::machine::machine_schemas;

use super::output::Output;
use super::session::Session;
use crate::web;

#[derive(clap::Args)]
pub struct Args {
    of: Subject,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Subject {
    /// With the lab's own suites
    Job,
    Machine,
    Suite,
    /// The OpenAPI document of the HTTP API
    Api,
}

pub fn run(session: &Session, args: Args) -> Result<Output> {
    let (title, mut schema) = match args.of {
        Subject::Job => ("slowhound job", job::schema(&*session.lab()?.catalog()?)),
        Subject::Machine => ("slowhound machine", machine()),
        Subject::Suite => ("slowhound suite", suite()),
        Subject::Api => {
            return Ok(Output::new(format!("{:#}\n", web::openapi()), web::openapi().clone()));
        }
    };
    (schema["$schema"], schema["title"]) =
        (json!("http://json-schema.org/draft-07/schema#"), json!(title));
    Ok(Output::new(format!("{schema:#}\n"), schema))
}

/// The keys are the reader's own, so the two cannot drift apart. Only some have a narrower type.
fn map_of(keys: &[&str], mut known: Value, required: &[&str]) -> Value {
    let property = |key: &&str| {
        ((*key).to_owned(), Some(known[key].take()).filter(Value::is_object).unwrap_or(json!({})))
    };
    let properties: Map<String, Value> = keys.iter().map(property).collect();
    json!({ "type": "object", "properties": properties, "required": required, "additionalProperties": false })
}

/// The keys of all kinds together. A key that two kinds have may hold what either takes.
fn machine() -> Value {
    let mut all = json!({ "type": "object", "additionalProperties": false });
    for schema in machine_schemas() {
        for part in ["properties", "definitions"] {
            for (name, own) in schema[part].as_object().into_iter().flatten() {
                all[part][name] = match all[part][name].take() {
                    Value::Null => own.clone(),
                    earlier => json!({ "anyOf": [earlier, own] }),
                };
            }
        }
    }
    all
}

fn suite() -> Value {
    let kind = json!({ "anyOf": [{ "enum": Kind::NAMES }, { "type": "array" }] });
    let param =
        map_of(&["kind", "default", "required", "about"], json!({ "kind": kind }), &["kind"]);
    let metric = json!({ "combine": { "enum": ["mean", "median", "sum", "min", "max"] } });
    let known = json!({
        "about": { "type": "string", "description": "One sentence, which reports reuse" },
        "params": { "type": "object", "additionalProperties": { "anyOf": [kind, param] } },
        "metrics": { "type": "array", "items": map_of(&METRIC_KEYS, metric, &["name", "unit", "better"]) },
    });
    map_of(&SUITE_KEYS, known, &["about", "run", "metrics"])
}
