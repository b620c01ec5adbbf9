//! Build settings made definite on this host, and the digest that keys the cache.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use slowhound_model::arch::{self, Arch};
use slowhound_model::bundle::BuildPlan;
use slowhound_model::digest;
use slowhound_model::error::{Error, Result};
use slowhound_model::request::BuildFacts;
use slowhound_os::process::{LabScript, capture, version_of};
use slowhound_stats::Digest;
use tokio::process::Command;

use super::kconfig::{Config, Fragment};
use super::sandbox::Caps;
use super::settings::BuildSettings;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(4 * 3600);

pub struct Recipe {
    pub facts: BuildFacts,
    pub(super) method: Method,
    pub(super) timeout: Duration,
    pub(super) caps: Caps,
    /// For the lab's own command, if the settings say.
    pub(super) sandbox: Option<bool>,
    /// The programs and the paths that the settings name for it.
    pub(super) tools: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Method {
    Kbuild(Kbuild),
    Command(LabScript, &'static Arch),
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Kbuild {
    pub arch: &'static Arch,
    pub config: Config,
    /// Beside those that set-ups need.
    pub modules: Vec<String>,
    pub compiler: String,
    pub linker: String,
    pub variables: BTreeMap<String, String>,
    /// Whether the compiler reads C23 unless it is told otherwise, as GCC does from 15.
    pub is_c23: bool,
    /// Whether the structures' layouts are kept, which takes full debug information.
    pub keeps_types: bool,
}

impl Recipe {
    pub async fn of(settings: BuildSettings) -> Result<Self> {
        let timeout = settings.timeout.unwrap_or(DEFAULT_TIMEOUT);
        let caps = Caps::of(&settings);
        let arch = settings.arch.unwrap_or(arch::NATIVE);
        let with_arch =
            |own: Digest| if arch.is_implied() { own } else { digest::of_value(&(own, arch)) };
        if let Some(script) = settings.command {
            let script = script.passing(&settings.pass_env.unwrap_or_default());
            let facts = BuildFacts {
                digest: with_arch(script.digest.clone()),
                config: "the lab's own build command".to_owned(),
                compiler: None,
                layouts: settings.layouts.unwrap_or(false),
            };
            let (method, sandbox) = (Method::Command(script, arch), settings.sandbox);
            return Ok(Self { facts, method, timeout, caps, sandbox, tools: Vec::new() });
        }
        let keeps_types = settings.is_for_sharing;
        let config =
            settings.config.unwrap_or_else(if keeps_types { Config::smp } else { Config::small });
        let config = config
            .for_arch(arch)
            .with(&settings.drivers)
            .with(&settings.fragments.unwrap_or_default());
        let mut variables = settings.make;
        let (compiler, linker) = toolchain(arch, settings.compiler.as_deref(), &mut variables);
        let advised = |error: Error| match arch.is_native() || variables.contains_key("LLVM") {
            true => error,
            false => error.hint(format_args!(
                "Debian has a compiler for {arch} in {}",
                arch.cross_packages()[0]
            )),
        };
        let versions = (version_of(&compiler).await.map_err(advised)?, version_of(&linker).await?);
        let mut digest = digest::of_value(&(&config, &variables, &versions, &settings.modules));
        // The cache may hold kernels of the same config that were built without it.
        if config.keeps_btf() {
            digest = digest::of_value(&(digest, "BTF"));
        }
        if keeps_types {
            digest = digest::of_value(&(digest, "types"));
        }
        let facts = BuildFacts {
            digest: with_arch(digest),
            config: config.name.clone(),
            compiler: Some(versions.0),
            layouts: settings.layouts.unwrap_or(true),
        };
        let (modules, is_c23) = (settings.modules, is_c23(&compiler).await?);
        let programs = variables.values().filter_map(|it| it.split_whitespace().next());
        let tools = [&*compiler, &linker].into_iter().chain(programs).map(str::to_owned).collect();
        let method = Method::Kbuild(Kbuild {
            arch,
            config,
            modules,
            compiler,
            linker,
            variables,
            is_c23,
            keeps_types,
        });
        Ok(Self { facts, method, timeout, caps, sandbox: None, tools })
    }

    /// Lays lines of a config over it. The digest stays, so it must be one submission's own.
    pub fn add_options(&mut self, lines: &str) -> Result<()> {
        let Method::Kbuild(kbuild) = &mut self.method else {
            return Err(Error::input(
                "the lab builds with a command of its own, which takes no option",
            ));
        };
        let fragment =
            Fragment::parse("the options that were asked for", lines).map_err(Error::input)?;
        kbuild.config = kbuild.config.clone().with(&[fragment]);
        Ok(())
    }

    /// None for the lab's own command. Variables that name the lab's files are left out.
    pub fn plan(&self) -> Option<BuildPlan> {
        let Method::Kbuild(Kbuild { config, variables, .. }) = &self.method else {
            return None;
        };
        let (target, whole, fragment) = config.as_texts();
        let mut make = variables.clone();
        let is_clang = make.remove("LLVM").is_some();
        make.retain(|name, value| !value.contains('/') && name != "CROSS_COMPILE");
        Some(BuildPlan { target: target.map(str::to_owned), whole, fragment, is_clang, make })
    }
}

async fn is_c23(compiler: &str) -> Result<bool> {
    let mut preprocessor = Command::new(compiler);
    preprocessor.args(["-dM", "-E", "-x", "c", "/dev/null"]);
    let macros = capture(&mut preprocessor, Duration::from_secs(60)).await?.stdout;
    let standard = macros.lines().find_map(|line| line.strip_prefix("#define __STDC_VERSION__ "));
    Ok(standard.is_some_and(|date| date > "201710L"))
}

/// The compiler and the linker. A clang brings the whole of LLVM, by kbuild's `LLVM` variable.
fn toolchain(
    arch: &Arch,
    named: Option<&str>,
    variables: &mut BTreeMap<String, String>,
) -> (String, String) {
    if !arch.is_native() {
        variables.entry("CROSS_COMPILE".to_owned()).or_insert(arch.cross_prefix());
    }
    let prefix = variables.get("CROSS_COMPILE").cloned().unwrap_or_default();
    // A lab's `gcc-13` is meant for all its machines.
    let compiler = match named {
        Some(name) if arch.is_native() || !name.starts_with("gcc") => name.to_owned(),
        _ => format!("{prefix}{}", named.unwrap_or("gcc")),
    };
    let (directory, program) = compiler.split_at(compiler.rfind('/').map_or(0, |slash| slash + 1));
    let (compiler, linker) = match program.strip_prefix("clang").or(program.strip_prefix("llvm")) {
        Some(suffix) => {
            let llvm = [directory, suffix, "1"].into_iter().find(|choice| !choice.is_empty());
            variables.insert("LLVM".to_owned(), llvm.unwrap_or_default().to_owned());
            let tools_suffix = if directory.is_empty() { suffix } else { "" };
            (format!("{directory}clang{suffix}"), format!("{directory}ld.lld{tools_suffix}"))
        }
        None => (compiler.clone(), format!("{prefix}ld")),
    };
    (compiler, variables.get("LD").cloned().unwrap_or(linker))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn any_config_gets_shuffled_slabs_where_sharing_is_counted() {
        for config in [None, Some(Config::server())] {
            let mut settings = BuildSettings::default().for_sharing();
            settings.config = config;
            let fragment = Recipe::of(settings).await.unwrap().plan().unwrap().fragment;
            assert!(fragment.contains("CONFIG_SLAB_FREELIST_RANDOM=y\n"), "{fragment}");
        }
    }

    #[test]
    fn another_architecture_gets_the_cross_compiler_of_that_name() {
        let other = arch::ALL.into_iter().find(|it| !it.is_native()).unwrap();
        let (prefix, mut variables) = (other.cross_prefix(), BTreeMap::new());
        let chosen = toolchain(other, Some("gcc-13"), &mut variables);
        assert_eq!(chosen, (format!("{prefix}gcc-13"), format!("{prefix}ld")));
        assert_eq!(toolchain(other, Some("clang"), &mut variables).0, "clang");
        assert_eq!(variables["CROSS_COMPILE"], prefix);
    }

    #[test]
    fn a_compilers_name_chooses_the_toolchain() {
        let chosen = |name| {
            let mut variables = BTreeMap::new();
            let (compiler, linker) = toolchain(arch::NATIVE, name, &mut variables);
            format!("{compiler} {linker} {}", variables.get("LLVM").map_or("-", |value| value))
        };
        assert_eq!(chosen(None), "gcc ld -");
        assert_eq!(chosen(Some("gcc-13")), "gcc-13 ld -");
        assert_eq!(chosen(Some("llvm")), "clang ld.lld 1");
        assert_eq!(chosen(Some("clang-15")), "clang-15 ld.lld-15 -15");
        assert_eq!(chosen(Some("/opt/bin/clang")), "/opt/bin/clang /opt/bin/ld.lld /opt/bin/");
    }
}
