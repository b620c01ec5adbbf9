//! The settings that a new lab starts with.

use std::fs;

use slowhound_model::error::{Context, Error, Result};

use super::{Lab, SETTINGS_FILE};

pub(super) const TEMPLATE: &str = include_str!("presets/template.yaml");

#[derive(Clone, Copy, PartialEq)]
pub enum Preset {
    Laptop,
    Subsystem,
    Mainline,
}

impl Preset {
    /// With the URL and the branch of its own tree.
    fn parts(self) -> (&'static str, [&'static str; 2]) {
        match self {
            Self::Laptop => (include_str!("presets/laptop.yaml"), ["~/linux", "master"]),
            Self::Subsystem => (
                include_str!("presets/subsystem.yaml"),
                ["https://git.kernel.org/pub/scm/linux/kernel/git/akpm/mm.git", "mm-unstable"],
            ),
            Self::Mainline => (
                include_str!("presets/mainline.yaml"),
                ["https://git.kernel.org/pub/scm/linux/kernel/git/torvalds/linux.git", "master"],
            ),
        }
    }
}

impl Lab {
    /// Only in place of settings that nobody has changed.
    pub fn apply(&self, preset: Preset, url: Option<&str>, branch: Option<&str>) -> Result<()> {
        let ((text, [usual_url, usual_branch]), path) =
            (preset.parts(), self.root.join(SETTINGS_FILE));
        let branch = branch.unwrap_or(if url.is_some() { "master" } else { usual_branch });
        let [url, branch] =
            [url.unwrap_or(usual_url), branch].map(|it| serde_json::json!(it).to_string());
        let parts = Vec::from_iter(text.split("$URL").map(|it| it.replace("$BRANCH", &branch)));
        let (settings, old) = (parts.join(&url), fs::read(&path).or_lab_at("read", &path)?);
        if ![TEMPLATE, &settings].iter().any(|it| it.as_bytes() == old) {
            return Err(Error::input(format!("{} has settings already", path.display()))
                .hint("make the lab in another directory, or remove that file"));
        }
        fs::write(&path, &settings).or_lab_at("write", &path)?;
        Self::read(self.root.clone()).map(drop).inspect_err(|_| drop(fs::write(&path, old)))
    }
}
