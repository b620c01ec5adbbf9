//! A shell command from one of the lab's own files.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use tokio::process::Command;

use crate::error::Result;
use crate::yaml::Node;
use crate::{digest, text};

#[derive(Clone, Debug)]
pub struct Script {
    /// As the lab's owner wrote it.
    pub written: String,
    /// Covers the lab's file that the command runs, so that editing it starts a new series.
    pub digest: String,
    line: String,
}

impl Script {
    /// A first word such as `./my-build` means the lab's file, wherever the command runs.
    pub fn read(node: &Node, lab: &Path) -> Result<Self> {
        let written = node.string()?;
        let first = written.split_whitespace().next().unwrap_or_default();
        let file = lab.join(first.trim_start_matches("./"));
        let (mut line, mut contents) = (written.clone(), Vec::new());
        if first.is_empty() {
            return Err(node.error("the command is empty"));
        }
        if let Some(metadata) =
            fs::metadata(&file).ok().filter(|m| m.is_file() && first.contains('/'))
        {
            if metadata.permissions().mode() & 0o111 == 0 {
                return Err(node.error(format!("{first} is not executable; run chmod +x on it")));
            }
            contents = fs::read(&file).unwrap_or_default();
            line = text::shell_line([file.to_string_lossy()]) + &written[first.len()..];
        }
        let digest = digest::of_value(&(&written, digest::of_bytes(&contents)));
        Ok(Self { written, digest, line })
    }

    pub fn command(&self, directory: &Path) -> Command {
        let mut command = Command::new("/bin/sh");
        command.arg("-c").arg(&self.line).current_dir(directory);
        command
    }
}
