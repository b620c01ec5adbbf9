//! Reads a suite's YAML file.

use super::definition::{Definition, OF_THE_MACHINE, SUITE_KEYS, file_name, read_kit};
use super::extraction::Extraction;
use super::params::Param;
use super::template::Template;
use super::{Method, Suite};
use crate::error::Result;
use crate::text::{self, units};
use crate::yaml::{self, Fields, Node, Source};

pub fn read(name: String, source: Source) -> Result<Suite> {
    let document = yaml::single_document(source)?;
    let fields = Fields::of(&document, &SUITE_KEYS)?;
    let template = |key: &str| fields.optional(key, Template::read);
    let named = |key: &str| -> Result<Vec<(String, Template)>> {
        let entries = fields.optional(key, Node::entries)?.unwrap_or_default().iter();
        entries.map(|entry| Ok((file_name(&entry.key)?, Template::read(&entry.value)?))).collect()
    };
    let serve = fields.optional("serve", |node| {
        Ok((Template::read(node)?, fields.required("port")?.parse(units::port)?))
    })?;
    let run = fields.required("run")?;
    let is_installed = fields.flag("installed")?.unwrap_or(false);
    let has_kit = !is_installed || fields.list("programs", file_name)?.is_some();
    let kit = has_kit.then(|| read_kit(&name, &fields, run)).transpose()?;
    let is_for_a_case = kit.iter().flat_map(|it| &it.files).any(|it| it.contains("{{"));
    let definition = Definition {
        files: fields.list("files", Template::read)?.filter(|_| is_for_a_case).unwrap_or_default(),
        kit,
        is_installed,
        setup: named("setup")?,
        unsupported: template("unsupported")?,
        extraction: Extraction::of(&fields)?,
        modules: fields.list("modules", Template::read)?.unwrap_or_default(),
        sysctls: named("sysctls")?,
        write: named("write")?,
        environment: named("environment")?,
        prepare: template("prepare")?,
        serve,
        load: template("load")?,
        run: Template::read(run)?,
        input: template("input")?,
        copies: template("copies")?,
        repeat: template("repeat")?,
        time: template("time")?,
        space: template("space")?,
        is_unprivileged: fields.flag("unprivileged")?.unwrap_or(false),
    };
    let params =
        fields.optional("params", Node::entries)?.unwrap_or_default().iter().map(|entry| {
            if OF_THE_MACHINE.contains(&&*entry.name) {
                return Err(entry.key.error("templates have this name from the machine"));
            }
            Param::read(entry)
        });
    let keys = fields.list("keys", file_name)?.filter(|keys| !keys.is_empty());
    Ok(Suite {
        keys: keys.unwrap_or_else(|| vec![name.clone()]),
        has_bare_keys: false,
        about: text::one_line(fields.required("about")?.text()?),
        params: params.collect::<Result<_>>()?,
        headlines: definition.extraction.headlines(&name),
        kinds: definition.extraction.kinds(&name),
        package: fields.optional("package", file_name)?,
        method: Method::Data(Box::new(definition)),
        operations: None,
        name,
    })
}
