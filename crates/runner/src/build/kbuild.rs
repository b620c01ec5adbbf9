//! An out-of-tree, incremental and reproducible `make`.

use std::path::{Path, PathBuf};
use std::{env, fs, thread};

use slowhound_model::error::{Context, Error};
use slowhound_model::setup;
use slowhound_model::text::is_hash;
use slowhound_os::process::{blocking, read_log, remove_whole};
use slowhound_stats::CommitId;
use tokio::process::Command;

use super::code::Code;
use super::dependents::Dependents;
use super::kconfig::{Start, missing_options_error};
use super::modules::{self, Module, Modules};
use super::recipe::Kbuild;
use super::sources::Sources;
use super::steps::Steps;
use super::workspace::{
    Attempt, BuildError, BuildSpec, CODE_FILE, DEPENDENTS_FILE, LINES_FILE, SOURCES_FILE,
    TYPES_FILE, Workspace,
};
use super::{layout, leftovers, lines, log, types};

/// Constant, so that commits with the same code give the same image.
const FIXED_VARIABLES: [(&str, &str); 5] = [
    ("KBUILD_BUILD_TIMESTAMP", "Thu Jan  1 00:00:00 UTC 2026"),
    ("KBUILD_BUILD_USER", "slowhound"),
    ("KBUILD_BUILD_HOST", "slowhound"),
    ("KBUILD_BUILD_VERSION", "1"),
    ("LOCALVERSION", ""),
];

/// Only the preprocessor shows ccache an `.incbin`, which is how the kernel gets into its image.
/// In depend mode, a commit gets the image of any earlier one that compressed to the same size.
/// The namespace keeps out what others stored that way.
const STRICT_CCACHE: [(&str, &str); 3] =
    [("CCACHE_NODEPEND", "1"), ("CCACHE_SLOPPINESS", ""), ("CCACHE_NAMESPACE", "slowhound")];

/// Running the preprocessor first adds a fifth to each miss, and on real history nearly all are
/// misses. So C without an `.incbin` goes by its dependency file. kbuild names the source last.
const THROUGH_CCACHE: &str = r#"for source; do :; done
case $source in *.c) grep -qs incbin "$source" || { unset CCACHE_NODEPEND; export CCACHE_DEPEND=1; } ;; esac
exec ccache "$@"
"#;

/// kbuild's `gzip -9` takes a seventh of a small build, on one core, to save 5% of the image. What
/// gzip packs into the kernel itself stays as it is.
const QUICK_GZIP: &str = "$(if $(filter %/vmlinux.bin.gz,$@),sh -c 'gzip -n -3',gzip)";

/// Nothing else of the environment may shape a kernel, since it is not in the recipe's digest.
const INHERITED: [&str; 5] = ["PATH", "HOME", "TMPDIR", "LD_LIBRARY_PATH", "CCACHE_DISABLE"];

/// In the output directory: the commit that `.config` was made for.
const CONFIGURED_FOR: &str = "slowhound-configured";
/// In the output directory: the last build was cut short, by us or by the host.
pub const INTERRUPTED: &str = "slowhound-interrupted";

/// In the output directory: the last build made all of it.
const COMPLETE: &str = "slowhound-complete";

pub struct Job<'a> {
    pub how: &'a Kbuild,
    pub workspace: &'a Workspace,
    pub steps: &'a Steps,
    pub spec: &'a BuildSpec,
}

/// Directly inside the checkout, where kbuild names sources by relative paths. So neither the
/// image nor ccache's keys depend on where the lab is.
pub fn output_of(workspace: &Workspace) -> PathBuf {
    workspace.source().join(".slowhound-output")
}

pub fn configured_for(workspace: &Workspace) -> Option<CommitId> {
    let hash = fs::read_to_string(output_of(workspace).join(CONFIGURED_FOR)).ok()?;
    is_hash(&hash).then(|| hash.into())
}

pub fn is_complete(workspace: &Workspace) -> bool {
    output_of(workspace).join(COMPLETE).exists()
}

impl Job<'_> {
    /// Writes `image`, keeps the config, symbols and code in `cache_dir`, and returns the missing options.
    pub async fn run(&self, cache_dir: &Path, image: &Path) -> Attempt<Vec<String>> {
        let source = self.workspace.source();
        if source.to_string_lossy().contains([' ', ':', '\t', '\n']) {
            let problem =
                format!("kbuild refuses a path with a space or a colon: {}", source.display());
            return Err(Error::input(problem).hint("use another directory for the lab").into());
        }
        let output = output_of(self.workspace);
        let was_interrupted = output.join(INTERRUPTED).exists();
        let _ = fs::remove_file(output.join(COMPLETE));
        if was_interrupted {
            leftovers::remove_unfinished(&output);
        }
        let mut attempt = self.attempt(&output, cache_dir).await;
        // A half-written object would make a good commit look broken.
        if was_interrupted && self.is_kernels_failure(&attempt) {
            remove_whole(&output)?;
            let _ = fs::remove_file(self.workspace.log());
            attempt = self.attempt(&output, cache_dir).await;
        }
        let missing_options = attempt?;
        fs::write(output.join(COMPLETE), "").or_lab_at("write to", &output)?;
        let built = output.join(self.how.arch.image_path());
        fs::copy(&built, image).or_lab_at("copy", &built)?;
        fs::copy(output.join("System.map"), cache_dir.join("System.map"))
            .or_lab_at("write to", cache_dir)?;
        let made =
            if has_modules(&output) { Modules::built_in(&output) } else { Modules::default() };
        let made = made.needed_by(made.names())?;
        blocking(|| modules::keep(&made, &cache_dir.join(modules::DIRECTORY)))?;
        if self.spec.layout == 0 {
            keep_descriptions(&output, made, self.how.keeps_types, cache_dir).await?;
        }
        Ok(missing_options)
    }

    async fn attempt(&self, output: &Path, cache_dir: &Path) -> Attempt<Vec<String>> {
        fs::create_dir_all(output).or_lab_at("create", output)?;
        let (dot_config, commit) = (output.join(".config"), &self.spec.commit);
        if !self.config_still_holds() {
            self.configure(output, &dot_config).await?;
        }
        fs::write(output.join(CONFIGURED_FOR), commit.as_bytes()).or_lab_at("write to", output)?;
        let config = fs::read_to_string(&dot_config).or_lab_at("read", &dot_config)?;
        fs::write(cache_dir.join("config"), &config).or_lab_at("write to", cache_dir)?;
        let missing_options = self.how.config.missing_from(&config);
        if self.spec.is_end && !missing_options.is_empty() {
            return Err(missing_options_error(commit, &missing_options).into());
        }

        let marker = output.join(INTERRUPTED);
        fs::write(&marker, "").or_lab_at("write", &marker)?;
        let made = self.compile(output).await;
        if made.is_ok() || self.is_kernels_failure(&made) {
            let _ = fs::remove_file(&marker);
        }
        made.map(|()| missing_options)
    }

    async fn compile(&self, output: &Path) -> Attempt<()> {
        let (arch, image) = (self.how.arch, self.how.arch.kbuild.image_target);
        if !has_modules(output) {
            return self.make(output, &[image]).await;
        }
        let mut linked_first = String::new();
        if self.spec.layout > 0 {
            let source =
                layout::pad_for_modules(arch, output, &self.spec.commit, self.spec.layout)?;
            let mut compiler = Command::new(&self.how.compiler);
            let is_clang = self.how.variables.contains_key("LLVM");
            compiler.args(is_clang.then(|| format!("--target={}", arch.triplet())));
            self.step(output, compiler.current_dir(output).arg("-c").arg(&source)).await?;
            linked_first = source.with_extension("o").display().to_string();
        }
        let own = self.how.variables.get("LDFLAGS_MODULE").map_or("", String::as_str);
        let flags = format!("LDFLAGS_MODULE={own} {linked_first}");
        self.make(output, &[&flags, image, "modules"]).await
    }

    fn is_kernels_failure<T>(&self, attempt: &Attempt<T>) -> bool {
        let log = self.workspace.log();
        matches!(attempt, Err(BuildError::Failed(status)) if log::failure_in(&log, *status).is_ok())
    }

    /// Configuring takes seconds, and most commits change only what cannot affect it.
    fn config_still_holds(&self) -> bool {
        let is_plain_source = |path: &PathBuf| {
            let extension = path.extension().and_then(|extension| extension.to_str());
            matches!(extension, Some("c" | "h" | "S" | "rst")) && !path.starts_with("scripts")
        };
        self.spec.changes.as_ref().is_some_and(|(since, paths)| {
            configured_for(self.workspace).as_ref() == Some(since)
                && paths.iter().all(is_plain_source)
        })
    }

    /// From scratch, so that the config depends on the commit and not on what was built before.
    async fn configure(&self, output: &Path, dot_config: &Path) -> Attempt<()> {
        let _ = fs::remove_file(output.join(CONFIGURED_FOR));
        let _ = fs::remove_file(dot_config);
        let mut generated = String::new();
        if let Start::Target(target) = &self.how.config.start {
            self.make(output, &[target]).await?;
            generated = fs::read_to_string(dot_config).or_lab_at("read", dot_config)?;
        }
        self.settle(output, self.how.config.merged(&generated)).await?;
        if has_modules(output) {
            // kbuild's own tool knows what a module depends on. It reads a list as lsmod prints it.
            let list = output.join("slowhound-modules");
            let names =
                setup::all_modules().into_iter().chain(self.how.modules.iter().map(String::as_str));
            let wanted: String = names.map(|name| format!("{name} 0 0\n")).collect();
            fs::write(&list, format!("Module Size Used\n{wanted}")).or_lab_at("write", &list)?;
            self.make(output, &[&format!("LSMOD={}", list.display()), "localmodconfig"]).await?;
            let trimmed = fs::read_to_string(dot_config).or_lab_at("read", dot_config)?;
            self.settle(output, self.how.config.laid_over(&trimmed)).await?;
        }
        Ok(())
    }

    async fn settle(&self, output: &Path, config: String) -> Attempt<()> {
        fs::write(output.join(".config"), config).or_lab_at("write to", output)?;
        self.make(output, &["olddefconfig"]).await
    }

    async fn make(&self, output: &Path, targets: &[&str]) -> Attempt<()> {
        let source = self.workspace.source();
        let mut make = Command::new("make");
        make.current_dir(&source).env_clear().env("LC_ALL", "C").env("TZ", "UTC");
        make.envs(INHERITED.iter().filter_map(|name| Some((name, env::var_os(name)?))));
        make.envs(FIXED_VARIABLES);

        let mut compiler = self.how.compiler.clone();
        // Some Makefiles of older kernels name no standard, and `bool` is a keyword in C23.
        if self.how.is_c23 {
            compiler += " -std=gnu11";
        }
        if which::which("ccache").is_ok() {
            let wrapper = output.join("slowhound-ccache");
            fs::write(&wrapper, THROUGH_CCACHE).or_lab_at("write", &wrapper)?;
            compiler.insert_str(0, &format!("sh {} ", wrapper.display()));
            make.env("CCACHE_DIR", &self.workspace.ccache).env("CCACHE_BASEDIR", &source);
            make.envs(STRICT_CCACHE);
        }
        let mut variables = self.how.variables.clone();
        // The build's own tools use -Werror, whatever a newer compiler has learnt to warn of.
        let host = match variables.contains_key("LLVM") {
            true => self.how.compiler.as_str(),
            false => "gcc",
        };
        variables.entry("HOSTCC".to_owned()).or_insert(format!("{host} -std=gnu11 -w"));
        variables.entry("KGZIP".to_owned()).or_insert(QUICK_GZIP.to_owned());
        let mut added = format!(" -fdebug-prefix-map={}={}", source.display(), lines::CHECKOUT);
        // Line tables change no code. They stay out of the link, or a comment would change the build id.
        if !read_log(&output.join(".config"), 4 << 20).contains("\nCONFIG_DEBUG_INFO=y") {
            added += match (self.how.keeps_types, variables.contains_key("LLVM")) {
                (false, _) => " -g1",
                (true, true) => " -g",
                // Following variables through the code is most of what `-g` costs.
                (true, false) => " -g -fno-var-tracking",
            };
            variables.insert("LD".to_owned(), format!("{} --strip-debug", self.how.linker));
        }
        for flags in ["KCFLAGS", "KAFLAGS"] {
            *variables.entry(flags.to_owned()).or_default() += &added;
        }
        let jobs = thread::available_parallelism().map_or(1, usize::from);
        make.arg(format!("-j{jobs}"))
            .arg(format!("O={}", output.display()))
            .arg(format!("ARCH={}", self.how.arch))
            .arg(format!("CC={compiler}"))
            .args(variables.iter().map(|(name, value)| format!("{name}={value}")))
            .args(layout::pad(self.how.arch, output, &self.spec.commit, self.spec.layout)?)
            .args(targets);
        self.step(output, &mut make).await
    }

    async fn step(&self, output: &Path, command: &mut Command) -> Attempt<()> {
        let ran = self.steps.run(command).await;
        leftovers::sweep(output)?;
        ran
    }
}

/// What later steps want to know of a kernel. A small build is no longer than reading these in turn.
async fn keep_descriptions(
    output: &Path,
    made: Vec<Module>,
    keeps_types: bool,
    cache_dir: &Path,
) -> Attempt<()> {
    type Reader = Box<dyn FnOnce(&Path) -> Option<Vec<u8>> + Send>;
    let code = move |output: &Path| {
        let code = Code::read(&output.join("vmlinux"), &output.join("vmlinux.o"))?;
        serde_json::to_vec(&code.with(&made)).ok()
    };
    let readers: [(&str, Reader); 5] = [
        (CODE_FILE, Box::new(code)),
        (LINES_FILE, Box::new(|it| Some(lines::extract(it)))),
        (TYPES_FILE, Box::new(move |it| keeps_types.then(|| types::extract(it)))),
        (SOURCES_FILE, Box::new(|it| Some(Sources::read(it).to_text().into_bytes()))),
        (DEPENDENTS_FILE, Box::new(|it| serde_json::to_vec(&Dependents::read(it)).ok())),
    ];
    let running = readers.map(|(name, read)| {
        let output = output.to_owned();
        (name, tokio::task::spawn_blocking(move || read(&output)))
    });
    for (name, reading) in running {
        if let Ok(Some(bytes)) = reading.await {
            fs::write(cache_dir.join(name), bytes).or_lab_at("write to", cache_dir)?;
        }
    }
    Ok(())
}

fn has_modules(output: &Path) -> bool {
    read_log(&output.join(".config"), 4 << 20).contains("=m\n")
}
