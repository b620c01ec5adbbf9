//! The `build:` block of a lab, a tree or a machine.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use slowhound_model::error::Result;
use slowhound_model::text::{self, units};
use slowhound_model::yaml::{Block, Fields, Node, key};
use slowhound_os::file::{self, path_from};
use slowhound_os::process::LabScript;

use super::kconfig::{Config, Fragment};

pub const BUILD_KEYS: Block = Block {
    title: "`build`",
    about: "It may also stand in a tree and in a machine's file.",
    keys: &[
        key(
            "config",
            "`small`",
            "`small`, `server`, a make target such as `defconfig`, or [a file](builds.md#configs)",
        ),
        key("fragments", "none", "Files, or single options, laid over the config in order"),
        key(
            "compiler",
            "`gcc`",
            "A name or a path. `clang`, `clang-N` and `llvm` select the whole LLVM toolchain",
        ),
        key("make", "none", "Variables for make. They are merged across the levels"),
        key(
            "command",
            "none",
            "[Your own build](builds.md#your-own-build-command), instead of kbuild",
        ),
        key(
            "layouts",
            "`true`; with `command`, `false`",
            "Whether a bisection on a real clock [varies the code layout](builds.md#layouts)",
        ),
        key("pass_env", "none", "More variables of the lab's environment for `command`"),
        key(
            "sandbox",
            "`true` in a lab with `trees`",
            "Whether `command` runs in [the sandbox](builds.md#your-own-build-command)",
        ),
        key("timeout", "`4h`", "For one build"),
        key(
            "max_memory",
            "90% of the host's",
            "For all processes of a build in [the sandbox](builds.md#the-sandbox)",
        ),
        key("max_processes", "`8192`", "At one time, in the sandbox"),
        key(
            "max_disk",
            "`50G`",
            "For its checkout, its output, its log, its `/tmp` and ccache, in the sandbox",
        ),
    ],
};

/// Make variables that slowhound sets itself.
const RESERVED: [&str; 6] = ["CC", "LLVM", "O", "ARCH", "KBUILD_OUTPUT", "KCONFIG_CONFIG"];

/// None means "as the level above has it".
#[derive(Clone, Debug, Default)]
pub struct BuildSettings {
    pub(super) config: Option<Config>,
    pub(super) fragments: Option<Vec<Fragment>>,
    /// What a machine's hardware needs.
    pub(super) drivers: Vec<Fragment>,
    pub(super) modules: Vec<String>,
    pub(super) compiler: Option<String>,
    pub(super) make: BTreeMap<String, String>,
    pub(super) command: Option<LabScript>,
    pub(super) layouts: Option<bool>,
    pub(super) pass_env: Option<Vec<String>>,
    pub(super) sandbox: Option<bool>,
    pub(super) timeout: Option<Duration>,
    pub(super) max_memory: Option<u64>,
    pub(super) max_processes: Option<u64>,
    pub(super) max_disk: Option<u64>,
}

impl BuildSettings {
    /// From the `build` key of `parent`.
    pub fn read(parent: &Fields, lab: &Path) -> Result<Self> {
        let Some(node) = parent.get("build") else {
            return Ok(Self::default());
        };
        let fields = BUILD_KEYS.fields_of(node)?;
        Ok(Self {
            config: fields.optional("config", |node| read_config(node, lab))?,
            fragments: fields.list("fragments", |node| read_fragment(node, lab))?,
            drivers: Vec::new(),
            modules: Vec::new(),
            compiler: fields.optional("compiler", |node| {
                let name = node.text()?;
                let as_path = || path_from(lab, name).to_string_lossy().into_owned();
                Ok(if name.contains('/') { as_path() } else { name.to_owned() })
            })?,
            make: fields.optional("make", read_variables)?.unwrap_or_default(),
            command: fields.optional("command", |node| LabScript::read(node, lab))?,
            layouts: fields.flag("layouts")?,
            pass_env: LabScript::read_passed(&fields)?,
            sandbox: fields.flag("sandbox")?,
            timeout: fields.optional("timeout", |node| node.parse(units::duration))?,
            max_memory: fields.optional("max_memory", read_size)?,
            max_processes: fields.optional("max_processes", |node| node.parse(units::count))?,
            max_disk: fields.optional("max_disk", read_size)?,
        })
    }

    /// From LKP's `need_kconfig_hw`. They are built in, so that nothing has to load them.
    pub fn with_drivers(mut self, needed: Option<&Node>) -> Result<Self> {
        for item in needed.map_or(&[][..], Node::items) {
            let line = match item.entries() {
                Ok([option]) => format!("CONFIG_{}={}", option.name, option.value.text()?),
                _ => format!("CONFIG_{}=y", item.text()?),
            };
            self.drivers.push(
                Fragment::parse("need_kconfig_hw", &line).map_err(|problem| item.error(problem))?,
            );
        }
        Ok(self)
    }

    /// Trimming a config leaves these modules in it. kexec takes only a kernel that can be moved.
    pub fn for_hardware(mut self, modules: Vec<String>) -> Self {
        self.drivers.extend(Fragment::parse("relocatable", "CONFIG_RELOCATABLE=y"));
        Self { modules, ..self }
    }

    pub fn is_default_config(&self) -> bool {
        self.config.is_none() && self.fragments.is_none() && self.command.is_none()
    }

    pub fn overridden_by(mut self, other: &Self) -> Self {
        let other = other.clone();
        // Naming a config asks for kbuild, even where the level above has a command.
        let inherited_command = self.command.filter(|_| other.config.is_none());
        self.make.extend(other.make);
        Self {
            config: other.config.or(self.config),
            fragments: other.fragments.or(self.fragments),
            drivers: other.drivers,
            modules: other.modules,
            compiler: other.compiler.or(self.compiler),
            make: self.make,
            command: other.command.or(inherited_command),
            layouts: other.layouts.or(self.layouts),
            pass_env: other.pass_env.or(self.pass_env),
            sandbox: other.sandbox.or(self.sandbox),
            timeout: other.timeout.or(self.timeout),
            max_memory: other.max_memory.or(self.max_memory),
            max_processes: other.max_processes.or(self.max_processes),
            max_disk: other.max_disk.or(self.max_disk),
        }
    }
}

fn read_size(node: &Node) -> Result<u64> {
    node.parse(|text| {
        units::size(text)
            .ok()
            .filter(|&bytes| bytes >= 1 << 20)
            .ok_or("a size with its unit, such as 16G")
    })
}

fn read_file(node: &Node, lab: &Path) -> Result<String> {
    let path = path_from(lab, node.text()?);
    let bytes = file::read(&path, file::MAX_WRITTEN_BYTES).map_err(|it| node.error(it.message))?;
    let text = text::decode(&bytes).map_err(|line| {
        node.error(format!("cannot read {}: line {line} is not UTF-8", path.display()))
    })?;
    Ok(text::unix_lines(&text))
}

fn read_config(node: &Node, lab: &Path) -> Result<Config> {
    let name = node.text()?;
    let is_word = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if is_word && !lab.join(name).is_file() {
        return match name {
            "small" => Ok(Config::small()),
            "server" => Ok(Config::server()),
            _ if name.ends_with("config") => Ok(Config::of_target(name)),
            _ => Err(node.unknown("config", name, ["small", "server", "defconfig", "tinyconfig"])),
        };
    }
    Config::of_file(name, &read_file(node, lab)?).map_err(|problem| node.error(problem))
}

/// A file, or one option written in place.
fn read_fragment(node: &Node, lab: &Path) -> Result<Fragment> {
    let written = node.text()?;
    let fragment = if written.starts_with("CONFIG_") && written.contains('=') {
        Fragment::parse("build.fragments", written)
    } else {
        Fragment::parse(written, &read_file(node, lab)?)
    };
    fragment.map_err(|problem| node.error(problem))
}

fn read_variables(node: &Node) -> Result<BTreeMap<String, String>> {
    let mut variables = BTreeMap::new();
    for entry in node.entries()? {
        let name = &entry.name;
        let is_name = name.starts_with(|c: char| c.is_ascii_alphabetic())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c));
        if !is_name {
            return Err(entry.key.error("this is not the name of a make variable"));
        }
        if RESERVED.contains(&name.as_str()) {
            let problem =
                format!("slowhound sets {name} itself; choose a toolchain with `compiler`");
            return Err(entry.key.error(problem));
        }
        let value = if entry.value.is_null() { String::new() } else { entry.value.string()? };
        variables.insert(name.clone(), value);
    }
    Ok(variables)
}
