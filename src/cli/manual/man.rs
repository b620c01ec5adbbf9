//! A man page for each command, and one for the lab's files.

use std::fs;
use std::path::{Path, PathBuf};

use clap_mangen::Man;
use clap_mangen::roff::{Inline, Roff, bold, roman};
use regex::Regex;
use slowhound_model::error::{Context, Result};

use super::keys::{ABOUT_SETTINGS, files};

const SOURCE: &str = concat!("slowhound ", env!("CARGO_PKG_VERSION"));

pub fn write_all(commands: &[clap::Command], root: &Path) -> Result<Vec<PathBuf>> {
    let mut pages = vec![("man5/slowhound.yaml.5".to_owned(), settings()?.into_bytes())];
    for command in commands {
        let (page, mut text) = (Man::new(command.clone()).source(SOURCE), Vec::new());
        page.render(&mut text).or_lab("cannot make a man page")?;
        pages.push((format!("man1/{}", page.get_filename()), text));
    }
    for section in ["man1", "man5"].map(|name| root.join(name)) {
        fs::create_dir_all(&section).or_input_at("create", &section)?;
    }
    let write = |(name, text): (String, Vec<u8>)| {
        let path = root.join(name);
        fs::write(&path, text).or_input_at("write", &path)?;
        Ok(path)
    };
    pages.into_iter().map(write).collect()
}

fn settings() -> Result<String> {
    let link =
        Regex::new(r"\[([^\[\]]+)\]\([a-z-]+\.md[^)]*\)").or_lab("cannot make a man page")?;
    let inline = |markdown: &str| -> Vec<Inline> {
        let plain = link.replace_all(markdown, "$1");
        let is_code = [false, true].into_iter().cycle();
        let part = |(text, is_code): (&str, bool)| if is_code { bold(text) } else { roman(text) };
        plain.split('`').zip(is_code).map(part).collect()
    };
    let mut page = Roff::new();
    page.control("TH", ["slowhound.yaml", "5", " ", SOURCE]).control("SH", ["NAME"]);
    page.text([roman("slowhound.yaml - the settings of a lab and of its machines")]);
    page.control("SH", ["DESCRIPTION"]).text(inline(ABOUT_SETTINGS));
    for (file, blocks) in files() {
        page.control("SH", [&*file.replace('`', "").to_uppercase()]);
        for block in blocks {
            page.control("SS", [&*block.title.replace('`', "")]);
            if !block.about.is_empty() {
                page.text(inline(&block.about));
            }
            for key in block.keys {
                let name = match &*key.default {
                    "" => format!("`{}`", key.name),
                    default => format!("`{}` (default: {default})", key.name),
                };
                page.control("TP", []).text(inline(&name)).text(inline(&key.meaning));
            }
        }
    }
    Ok(page.render())
}
