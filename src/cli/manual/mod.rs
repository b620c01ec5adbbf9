//! `slowhound manual`

mod keys;
mod man;
mod markdown;

use std::path::PathBuf;

use serde_json::json;
use slowhound_model::error::Result;

use super::output::Output;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print every command and flag, as Markdown
    Commands,
    /// Print every key of slowhound.yaml and of a machine's file, as Markdown
    Settings,
    /// Write the man pages
    Man {
        /// They go into its man1/ and man5/
        dir: PathBuf,
    },
}

pub fn run(command: Command, program: clap::Command) -> Result<Output> {
    let page = |text: String| Output::new(&text, json!({ "markdown": text }));
    Ok(match command {
        Command::Commands => page(markdown::commands(&all_commands(program))),
        Command::Settings => page(markdown::settings()),
        Command::Man { dir } => {
            let files = man::write_all(&all_commands(program), &dir)?;
            let text = format!("Wrote {} man pages to {}.\n", files.len(), dir.display());
            Output::new(text, json!({ "files": files }))
        }
    })
}

/// The program first, and each command before its own. Only the program has the global options.
fn all_commands(program: clap::Command) -> Vec<clap::Command> {
    let (mut all, mut waiting) = (Vec::new(), vec![program.bin_name("slowhound")]);
    while let Some(command) = waiting.pop() {
        let path = command.get_bin_name().unwrap_or_default();
        let shown: Vec<&clap::Command> =
            command.get_subcommands().filter(|own| !own.is_hide_set()).collect();
        for own in shown.into_iter().rev() {
            waiting.push(own.clone().bin_name(format!("{path} {}", own.get_name())));
        }
        let name = path.replace(' ', "-");
        all.push(command.display_name(name).disable_help_subcommand(true).disable_help_flag(true));
    }
    all
}
