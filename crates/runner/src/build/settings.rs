//! The `build:` block of a lab, a tree or a machine.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use slowhound_model::arch::Arch;
use slowhound_model::error::Result;
use slowhound_model::readers;
use slowhound_model::text::{self, decode, units};
use slowhound_model::yaml::{Count, Maybe, MaybeMany, Node, One, Time, read};
use slowhound_os::file::{self, path_from};
use slowhound_os::process::{LabScript, ScriptLine, VariableName};

use super::kconfig::{Config, Fragment};

/// Make variables that slowhound sets itself.
const RESERVED: [&str; 6] = ["CC", "LLVM", "O", "ARCH", "KBUILD_OUTPUT", "KCONFIG_CONFIG"];

/// It may also stand in a tree and in a machine's file. A key that one of those leaves out is as
/// the level above has it.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "`build`")]
pub struct BuildSettings {
    /// `small`, `smp`, `server`, a make target such as `defconfig`, or [a file](builds.md#configs).
    /// The default is `smp` for a counted machine with several CPUs, and `small` for all others
    #[serde(with = "Maybe::<ConfigName>")]
    pub(super) config: Option<Config>,
    /// Files, or single options, laid over the config in order
    #[serde(with = "MaybeMany::<FragmentName>")]
    pub(super) fragments: Option<Vec<Fragment>>,
    /// A name or a path, by default `gcc`. `clang`, `clang-N` and `llvm` select the whole LLVM
    /// toolchain
    #[serde(with = "Maybe::<Compiler>")]
    pub(super) compiler: Option<String>,
    /// Variables for make. They are merged across the levels
    #[serde(with = "One::<Variables>")]
    pub(super) make: BTreeMap<String, String>,
    /// [Your own build](builds.md#your-own-build-command), instead of kbuild
    #[serde(with = "Maybe::<ScriptLine>")]
    pub(super) command: Option<LabScript>,
    /// Whether a bisection on a real clock [varies the code layout](builds.md#layouts). By default
    /// it does, except with `command`
    pub(super) layouts: Option<bool>,
    /// More variables of the lab's environment for `command`
    #[serde(with = "MaybeMany::<VariableName>")]
    pub(super) pass_env: Option<Vec<String>>,
    /// Whether `command` runs in [the sandbox](builds.md#your-own-build-command). By default it
    /// does in a lab with `trees`
    pub(super) sandbox: Option<bool>,
    /// For one build, by default `4h`
    #[serde(with = "Maybe::<Time>")]
    pub(super) timeout: Option<Duration>,
    /// For all processes of a build in [the sandbox](builds.md#the-sandbox), by default 90% of the
    /// host's memory
    #[serde(with = "Maybe::<Size>")]
    pub(super) max_memory: Option<u64>,
    /// At one time in the sandbox, by default `8192`
    #[serde(with = "Maybe::<Count>")]
    pub(super) max_processes: Option<u64>,
    /// For a build's checkout, output, log, `/tmp` and ccache in the sandbox, by default `50G`
    #[serde(with = "Maybe::<Size>")]
    pub(super) max_disk: Option<u64>,
    /// What a machine's hardware needs.
    #[serde(skip)]
    pub(super) drivers: Vec<Fragment>,
    #[serde(skip)]
    pub(super) modules: Vec<String>,
    #[serde(skip)]
    pub(super) is_for_sharing: bool,
    /// None for the host's.
    #[serde(skip)]
    pub(super) arch: Option<&'static Arch>,
}

readers! {
    pub Build: BuildSettings as BuildSettings = read;
    ConfigName: Config = read_config;
    FragmentName: Fragment = read_fragment;
    Variables: BTreeMap<String, String> as serde_json::Map<String, serde_json::Value> = |node, _| read_variables(node);
    Compiler: String = |node, lab| Ok(match node.text()? {
        path if path.contains('/') => path_from(lab, path).to_string_lossy().into_owned(),
        name => name.to_owned(),
    });
    Size: u64 = |node, _| node.parse(|text| {
        units::size(text).ok().filter(|&bytes| bytes >= 1 << 20).ok_or("a size with its unit, such as 16G")
    });
}

impl BuildSettings {
    /// From LKP's `need_kconfig_hw`. They are built in, so that nothing has to load them.
    pub fn with_drivers(mut self, needed: Option<&Node>) -> Result<Self> {
        for item in needed.map_or(&[][..], Node::items) {
            let line = match item.entries() {
                Ok([option]) => format!("CONFIG_{}={}", option.name, option.value.text()?),
                _ => format!("CONFIG_{}=y", item.text()?),
            };
            let driver = Fragment::parse("need_kconfig_hw", &line);
            self.drivers.push(driver.map_err(|problem| item.error(problem))?);
        }
        Ok(self)
    }

    /// Trimming a config leaves these modules in it. kexec takes only a kernel that can be moved.
    pub fn for_hardware(mut self, modules: Vec<String>) -> Self {
        self.drivers.extend(Fragment::parse("relocatable", "CONFIG_RELOCATABLE=y"));
        Self { modules, ..self }
    }

    /// For a machine that counts what its CPUs share, which takes the structures' layouts to name.
    /// Shuffled slabs give each seed another heap, also for what is allocated before the agent runs.
    pub fn for_sharing(mut self) -> Self {
        self.drivers.extend(Fragment::parse("shuffled-slabs", "CONFIG_SLAB_FREELIST_RANDOM=y"));
        Self { is_for_sharing: true, ..self }
    }

    pub fn for_arch(self, arch: &'static Arch) -> Self {
        Self { arch: Some(arch), ..self }
    }

    pub fn uses_kbuild(&self) -> bool {
        self.command.is_none()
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
            is_for_sharing: other.is_for_sharing,
            arch: other.arch,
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

fn read_file(node: &Node, lab: &Path) -> Result<String> {
    let path = path_from(lab, node.text()?);
    let bytes = file::read(&path, file::MAX_WRITTEN_BYTES).map_err(|it| node.error(it.message))?;
    Ok(text::unix_lines(&decode(&bytes)))
}

fn read_config(node: &Node, lab: &Path) -> Result<Config> {
    let name = node.text()?;
    let is_word = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if is_word && !lab.join(name).is_file() {
        return match name {
            "small" => Ok(Config::small()),
            "smp" => Ok(Config::smp()),
            "server" => Ok(Config::server()),
            _ if name.ends_with("config") => Ok(Config::of_target(name)),
            _ => Err(node.unknown(
                "config",
                name,
                ["small", "smp", "server", "defconfig", "tinyconfig"],
            )),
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
