//! The generated pages of `docs/`.

use super::keys::{ABOUT_SETTINGS, files};

const WIDTH: usize = 100;

pub fn commands(all: &[clap::Command]) -> String {
    let mut page =
        "# Flags\n\nEvery command and flag, as `slowhound manual commands` prints them. \
                    [Commands](commands.md) says how they work, and what their JSON holds.\n"
            .to_owned();
    for command in all {
        let path = command.get_bin_name().unwrap_or_default();
        let level = if path.split(' ').count() > 2 { "###" } else { "##" };
        let help = command.clone().term_width(WIDTH).render_help().to_string();
        let lines: Vec<&str> = help.trim_end().lines().map(str::trim_end).collect();
        page += &format!("\n{level} {path}\n\n```text\n{}\n```\n", lines.join("\n"));
    }
    page
}

pub fn settings() -> String {
    let mut page = format!(
        "# Settings\n\nEvery key, as `slowhound manual settings` prints them. {ABOUT_SETTINGS}\n"
    );
    for (file, blocks) in files() {
        page += &format!("\n## {file}\n");
        for block in blocks {
            page += &format!("\n### {}\n\n", block.title);
            if !block.about.is_empty() {
                page += &format!("{}\n\n", block.about);
            }
            page += "| Key | Default | Meaning |\n|---|---|---|\n";
            for key in block.keys {
                page += &format!("| `{}` | {} | {} |\n", key.name, key.default, key.meaning);
            }
        }
    }
    page
}
