//! The keys of the lab's files, from the schemas of the structs that read them.

use serde_json::Value;
use slowhound_model::yaml::schema_of;
use slowhound_runner::machine::machine_schemas;
use slowhound_service::lab::Settings;

pub struct Block {
    pub title: String,
    pub about: String,
    pub keys: Vec<Key>,
}

/// Its texts are Markdown, with links as from a page of `docs/`.
pub struct Key {
    pub name: String,
    pub default: String,
    pub meaning: String,
}

/// By file.
pub fn files() -> [(&'static str, Vec<Block>); 2] {
    let settings = schema_of::<Settings>();
    let is_settings = |name: &String| settings["definitions"].get(name).is_some();
    let nested = |schema: &Value, is_shown: &dyn Fn(&String) -> bool| {
        let all = schema["definitions"].as_object().into_iter().flatten();
        let mut own = Vec::from_iter(all.filter(|it| is_shown(it.0)).flat_map(|it| block_of(it.1)));
        own.splice(..0, block_of(schema));
        own
    };
    let machines = machine_schemas();
    let of_machines = machines.iter().flat_map(|it| nested(it, &|name| !is_settings(name)));
    [
        ("`slowhound.yaml`", nested(&settings, &|_| true)),
        ("A machine's file", of_machines.collect()),
    ]
}

/// None for one without keys.
fn block_of(schema: &Value) -> Option<Block> {
    let text = |value: &Value| value.as_str().unwrap_or_default().replace('\n', " ");
    let key = |(name, schema): (&String, &Value)| {
        let default = schema["default"].to_string().replace('"', "");
        let default =
            if matches!(&*default, "null" | "") { String::new() } else { format!("`{default}`") };
        Key { name: name.clone(), default, meaning: text(&schema["description"]) }
    };
    let keys = schema["properties"].as_object()?.iter().map(key).collect();
    Some(Block { title: text(&schema["title"]), about: text(&schema["description"]), keys })
}

pub(super) const ABOUT_SETTINGS: &str =
    "Relative paths start at the lab. `slowhound doctor` checks the files.";
