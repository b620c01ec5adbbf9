//! The JSON Schema of one document of a job, made from the tables that read it.

use serde_json::{Map, Value, json};

use super::keys::{HEADERS, PASSED_OVER, UNSUPPORTED, UNSUPPORTED_AND_UNNAMED, alias_of};
use crate::setup;
use crate::suite::{Catalog, Kind};

pub fn schema(catalog: &Catalog) -> Value {
    let mut definitions = Map::new();
    let scalar = json!({ "type": ["string", "number", "boolean", "null"] });
    one_or_many(&mut definitions, "value", scalar);
    let mut top = Map::new();
    let mut describe = |names: &[&str], about: &str| {
        top.extend(names.iter().map(|&name| (name.to_owned(), json!({ "description": about }))));
    };
    describe(&HEADERS, "Describes the job");
    describe(&setup::NEEDS, "A case runs only where this is met");
    describe(&PASSED_OVER, "Passed over: it changes no result");
    let unsupported = [&UNSUPPORTED[..], &UNSUPPORTED_AND_UNNAMED].concat();
    describe(&unsupported, "Not supported: its cases do not run");
    describe(&["<<"], "A file to include");
    for suite in catalog.all() {
        // At the top, a name may belong to several suites, each with its own values.
        top.extend(suite.params.iter().map(|param| (param.name.clone(), axis(None))));
    }
    for key in setup::keys() {
        let options =
            key.options.iter().map(|(name, kind)| ((*name).to_owned(), axis(kind.as_ref())));
        let options: Map<String, Value> = options.collect();
        let is_free = |name: &str| setup::keys().iter().all(|key| key.name != name);
        let at_top =
            |name: &str| is_free(name) && setup::option_at_top(&setup::keys(), name).is_some();
        top.extend(options.clone().into_iter().filter(|option| at_top(&option.0)));
        let map = json!({ "type": "object", "properties": options, "additionalProperties": key.options.is_empty() });
        let one = json!({ "anyOf": [map, value(Some(&key.kind))] });
        let choice = one_or_many(&mut definitions, &format!("set-up-{}", key.name), one);
        top.insert(key.name.to_owned(), json!({ "description": key.about, "allOf": [choice] }));
    }
    for suite in catalog.all() {
        let aliases = ["nr_task", "nr_threads"]
            .into_iter()
            .filter(|it| suite.param(alias_of(it).unwrap_or(it)).is_some());
        let params = suite.params.iter().map(|param| (param.name.clone(), axis(Some(&param.kind))));
        let params: Map<String, Value> =
            aliases.map(|name| (name.to_owned(), axis(None))).chain(params).collect();
        let map = json!({ "type": ["object", "null"], "properties": params, "additionalProperties": false });
        let choice = one_or_many(&mut definitions, &format!("suite-{}", suite.name), map);
        let described = json!({ "description": suite.about, "allOf": [choice] });
        top.extend(suite.keys.iter().map(|key| (key.clone(), described.clone())));
    }
    json!({
        "type": ["object", "null"],
        "definitions": definitions,
        "properties": top,
        "patternProperties": { r"\.|[+-]$|^(bp\d*|sc)_": {}, "^if role (server|client)$": { "$ref": "#" } },
        "additionalProperties": false,
    })
}

fn value(kind: Option<&Kind>) -> Value {
    match kind {
        Some(Kind::OneOf(choices)) => {
            json!({ "enum": choices.iter().map(Some).chain([None]).collect::<Vec<_>>() })
        }
        _ => reference("value"),
    }
}

fn axis(kind: Option<&Kind>) -> Value {
    match kind {
        Some(Kind::OneOf(_)) => or_list_of(&value(kind)),
        _ => reference("value-or-list"),
    }
}

fn or_list_of(one: &Value) -> Value {
    json!({ "anyOf": [one, { "type": "array", "items": one }] })
}

fn reference(name: &str) -> Value {
    json!({ "$ref": format!("#/definitions/{name}") })
}

/// Defines the schema, and returns a reference to it or a list of it.
fn one_or_many(definitions: &mut Map<String, Value>, name: &str, one: Value) -> Value {
    let many = format!("{name}-or-list");
    definitions.insert(name.to_owned(), one);
    definitions.insert(many.clone(), or_list_of(&reference(name)));
    reference(&many)
}
