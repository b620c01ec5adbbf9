//! Kernel configs: where one starts, what is laid over it, and whether that took.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use slowhound_model::arch::Arch;
use slowhound_model::error::Error;
use slowhound_model::text;
use slowhound_stats::CommitId;

const SMALL: &str = include_str!("../../../../configs/small.config");
const SMP: &str = include_str!("../../../../configs/smp.config");
const SERVER: &str = include_str!("../../../../configs/server.config");

/// What a distribution's config asks for that only its own builders have, or that would make two
/// builds of one commit differ, or fail by the compiler's age.
const NEUTRAL: [(&str, &str); 10] = [
    // With the commit's hash in the image, no two commits could give the same kernel.
    ("LOCALVERSION_AUTO", "n"),
    ("SYSTEM_TRUSTED_KEYS", "\"\""),
    ("SYSTEM_REVOCATION_KEYS", "\"\""),
    ("SYSTEM_BLACKLIST_HASH_LIST", "\"\""),
    ("MODULE_SIG_KEY", "\"\""),
    ("MODULE_SIG_ALL", "n"),
    ("MODULE_SIG_FORCE", "n"),
    ("IKHEADERS", "n"),
    ("EFI_SBAT_FILE", "\"\""),
    ("WERROR", "n"),
];

/// What is not built without BTF, which is made from debug information.
const NEEDS_BTF: [&str; 2] = ["SCHED_CLASS_EXT", "NET_SCH_BPF"];

/// Starts a comment by which a fragment says what it cannot do without.
const NEEDS: &str = "# needs ";

/// No fragment is this long, and no whole config is shorter.
const OPTIONS_IN_A_WHOLE_CONFIG: usize = 400;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Config {
    #[serde(skip)]
    pub name: String,
    pub start: Start,
    pub fragments: Vec<Fragment>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Start {
    Target(String),
    Whole(Options),
}

/// Values by name without `CONFIG_`. "Not set" is `n`.
type Options = BTreeMap<String, String>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Fragment {
    #[serde(skip)]
    name: String,
    options: Options,
    /// Each by all the names that it has had. A fragment that lists none needs all its options.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    needs: Vec<Vec<String>>,
}

impl Config {
    pub fn small() -> Self {
        let small = Fragment::of("small", SMALL);
        Self { name: "small".to_owned(), fragments: vec![small], ..Self::of_target("tinyconfig") }
    }

    pub fn smp() -> Self {
        Self { name: "smp".to_owned(), ..Self::small().with(&[Fragment::of("smp", SMP)]) }
    }

    pub fn server() -> Self {
        let server = Fragment::of("server", SERVER);
        Self { name: "server".to_owned(), ..Self::small().with(&[server]) }
    }

    /// `small` is for x86-64, and another architecture has its own options right above it.
    pub fn for_arch(mut self, arch: &Arch) -> Self {
        if let Some(own) = arch.kbuild.config
            && self.fragments.first().is_some_and(|it| it.name == "small")
        {
            self.fragments.insert(1, Fragment::of(arch.name, own));
        }
        self
    }

    pub fn of_target(target: &str) -> Self {
        Self { name: target.into(), start: Start::Target(target.into()), fragments: Vec::new() }
    }

    /// A whole config stands alone. Anything less is a fragment over `small`.
    pub fn of_file(name: &str, text: &str) -> Result<Self, String> {
        let fragment = Fragment::parse(name, text)?;
        let is_whole = text.contains("Automatically generated file")
            || name.ends_with("defconfig")
            || fragment.options.len() >= OPTIONS_IN_A_WHOLE_CONFIG;
        if is_whole {
            let start = Start::Whole(fragment.options);
            return Ok(Self { name: name.to_owned(), start, fragments: Vec::new() });
        }
        Ok(Self::small().with(&[fragment]))
    }

    pub fn with(mut self, fragments: &[Fragment]) -> Self {
        for fragment in fragments {
            let suffix = format!(" + {}", fragment.name);
            self.name = self.name.trim_end_matches(&suffix).to_owned() + &suffix;
            self.fragments.push(fragment.clone());
        }
        self
    }

    /// What a bundle carries: the make target, or else a whole config, and one fragment over it.
    pub fn as_texts(&self) -> (Option<&str>, String, String) {
        let needs = self.fragments.iter().flat_map(|fragment| &fragment.needs);
        let needs = needs.filter(|names| !self.is_overruled(names));
        let needs: String = needs.map(|names| format!("{NEEDS}{}\n", names.join(" or "))).collect();
        let fragments = needs + &self.layered(Options::new());
        match &self.start {
            Start::Target(target) => (Some(target), String::new(), fragments),
            Start::Whole(options) => {
                (None, String::from_iter(options.iter().map(line_of)), fragments)
            }
        }
    }

    /// Each option with the last fragment that set it.
    fn wanted(&self) -> BTreeMap<&String, (&String, &Fragment)> {
        let all = self.fragments.iter().flat_map(|fragment| {
            fragment.options.iter().map(move |(name, value)| (name, (value, fragment)))
        });
        all.collect()
    }

    /// The text to give `olddefconfig`. `generated` is what the make target wrote, if any.
    pub fn merged(&self, generated: &str) -> String {
        let mut base = match &self.start {
            Start::Target(_) => options_in(generated),
            Start::Whole(options) => options.clone(),
        };
        // Debug information changes no code, and takes most of a build's time and space.
        if self.user_of_btf(&base).is_none() {
            let had_any = base.contains_key("DEBUG_INFO");
            base.retain(|name, _| !name.starts_with("DEBUG_INFO"));
            base.extend(had_any.then(|| ("DEBUG_INFO_NONE".to_owned(), "y".to_owned())));
        }
        base.extend(NEUTRAL.map(|(name, value)| (name.to_owned(), value.to_owned())));
        self.layered(base)
    }

    pub fn keeps_btf(&self) -> bool {
        matches!(&self.start, Start::Whole(base) if self.user_of_btf(base).is_some())
    }

    fn user_of_btf(&self, base: &Options) -> Option<&'static str> {
        let wanted = self.wanted();
        let is_on = |name: &&str| {
            let asked = wanted.get(&(*name).to_owned()).map(|it| it.0);
            asked.or(base.get(*name)).is_some_and(|value| value == "y")
        };
        NEEDS_BTF.into_iter().find(is_on).filter(|_| is_on(&"DEBUG_INFO_BTF"))
    }

    /// The fragments once more, over a config that has been trimmed.
    pub fn laid_over(&self, dot_config: &str) -> String {
        self.layered(options_in(dot_config))
    }

    fn layered(&self, base: Options) -> String {
        // In this order, since the last member of a choice to be set wins.
        let layers = [&base].into_iter().chain(self.fragments.iter().map(|f| &f.options));
        let layers: Vec<&Options> = layers.collect();
        let mut text = String::new();
        for (depth, layer) in layers.iter().enumerate() {
            let is_last_word =
                |name: &str| layers[depth + 1..].iter().all(|l| !l.contains_key(name));
            text.extend(layer.iter().filter(|option| is_last_word(option.0)).map(line_of));
        }
        text
    }

    /// What the fragments asked for and `dot_config` does not have.
    pub fn missing_from(&self, dot_config: &str) -> Vec<String> {
        let got = options_in(dot_config);
        let strict = self.wanted().into_iter().filter(|(_, (_, from))| from.needs.is_empty());
        let missing = strict.filter_map(|(name, (value, fragment))| {
            let actual = got.get(name).map(String::as_str);
            let instead = match actual {
                _ if actual.unwrap_or("n") == value => return None,
                Some(other) => format!("it came out as {other}"),
                None => "it is unknown, or a dependency is off".to_owned(),
            };
            Some(format!("CONFIG_{name}={value} (from {}): {instead}", fragment.name))
        });
        let is_met = |names: &[String]| {
            self.is_overruled(names)
                || names.iter().any(|it| got.get(it).is_some_and(|it| it == "y"))
        };
        let unmet = self.fragments.iter().flat_map(|Fragment { name, needs, .. }| {
            needs.iter().filter(|names| !is_met(names)).map(move |names| {
                let names = names.join(" or CONFIG_");
                format!("CONFIG_{names} ({name} needs it): it is unknown, or a dependency is off")
            })
        });
        let user = if let Start::Whole(base) = &self.start { self.user_of_btf(base) } else { None };
        let lacks_btf = user.filter(|_| got.get("DEBUG_INFO_BTF").is_none_or(|it| it != "y"));
        let lacks_btf = lacks_btf.map(|name| {
            format!("CONFIG_DEBUG_INFO_BTF (for CONFIG_{name}): install pahole, or turn CONFIG_{name} off")
        });
        missing.chain(unmet).chain(lacks_btf).collect()
    }

    /// By a later fragment that turns it off.
    fn is_overruled(&self, names: &[String]) -> bool {
        let wanted = self.wanted();
        names.iter().any(|name| wanted.get(name).is_some_and(|(value, _)| *value == "n"))
    }
}

impl Fragment {
    pub fn parse(name: &str, text: &str) -> Result<Self, String> {
        let is_wrong =
            |line: &str| !line.is_empty() && !line.starts_with('#') && option_in(line).is_none();
        if let Some((line, number)) = text.lines().map(str::trim).zip(1..).find(|l| is_wrong(l.0)) {
            let line = text::short_line(line, 60);
            return Err(format!("{name}:{number}: expected CONFIG_NAME=value, found `{line}`"));
        }
        Ok(Self::of(name, text))
    }

    /// A comment counts as a need only if it names nothing but options that the fragment turns on.
    fn of(name: &str, text: &str) -> Self {
        let options = options_in(text);
        let needs = text.lines().filter_map(|line| {
            let line = Vec::from_iter(line.split_whitespace()).join(" ");
            Some(Vec::from_iter(line.strip_prefix(NEEDS)?.split(" or ").map(str::to_owned)))
        });
        let is_on = |name: &String| options.get(name).is_some_and(|value| value == "y");
        let needs = needs.filter(|names| names.iter().all(is_on)).collect();
        Self { name: name.to_owned(), options, needs }
    }
}

fn option_in(line: &str) -> Option<(&str, &str)> {
    let (name, value) = match Vec::from_iter(line.split_whitespace())[..] {
        ["#", unset, "is", "not", "set"] => (unset.strip_prefix("CONFIG_")?, "n"),
        _ => line.strip_prefix("CONFIG_")?.split_once('=')?,
    };
    let is_name = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    is_name.then_some((name, value.trim()))
}

fn options_in(text: &str) -> Options {
    let options = text.lines().filter_map(|line| option_in(line.trim()));
    options.map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
}

fn line_of((name, value): (&String, &String)) -> String {
    match value.as_str() {
        "n" => format!("# CONFIG_{name} is not set\n"),
        _ => format!("CONFIG_{name}={value}\n"),
    }
}

pub fn missing_options_error(commit: &CommitId, missing: &[String]) -> Error {
    Error::input(format!(
        "options that were asked for are not in the .config of {}:\n{}",
        text::short_hash(commit),
        text::indent(&missing.join("\n"))
    ))
    .hint("check the spelling, and turn on what each depends on")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn defconfig_with(fragments: &[&str]) -> Config {
        let parse = |text: &&str| Fragment::parse("f", text).unwrap();
        Config::of_target("defconfig").with(&fragments.iter().map(parse).collect::<Vec<_>>())
    }

    #[test]
    fn later_layers_win_and_come_last() {
        let config = defconfig_with(&["CONFIG_A=y\r\nCONFIG_B=y", "CONFIG_B=n"]);
        let merged =
            config.merged("# CONFIG_A is not set\nCONFIG_Z=1\nCONFIG_LOCALVERSION_AUTO=y\n");
        let neutral = defconfig_with(&[]).merged("");
        assert_eq!(
            merged.strip_prefix(&neutral),
            Some("CONFIG_Z=1\nCONFIG_A=y\n# CONFIG_B is not set\n")
        );
        assert_eq!(options_in(&neutral)["LOCALVERSION_AUTO"], "n");
    }

    #[test]
    fn any_space_may_part_the_words_of_a_line() {
        let pasted = "#\u{a0}needs A  or\tB\nCONFIG_A=y\nCONFIG_B=y\n#\u{a0}CONFIG_C is  not set";
        let fragment = Fragment::parse("f", pasted).unwrap();
        assert_eq!(fragment.needs, [["A", "B"]]);
        assert_eq!(fragment.options["C"], "n");
    }

    #[test]
    fn a_distributions_keys_and_debug_information_are_taken_out() {
        let theirs = "# Automatically generated file\nCONFIG_SYSTEM_TRUSTED_KEYS=\"debian/certs.pem\"\n\
                      CONFIG_MODULE_SIG=y\nCONFIG_DEBUG_INFO=y\nCONFIG_DEBUG_INFO_BTF=y\n";
        let ours = options_in(&Config::of_file("c", theirs).unwrap().merged(""));
        // Debian leaves its key's line out, and the default would make a new key for each build.
        assert_eq!([&ours["SYSTEM_TRUSTED_KEYS"], &ours["MODULE_SIG_KEY"]], ["\"\""; 2]);
        assert_eq!(
            Vec::from_iter(ours.keys().filter(|it| it.starts_with("DEBUG"))),
            ["DEBUG_INFO_NONE"]
        );
    }

    #[test]
    fn an_option_that_did_not_take_is_named_but_an_absent_no_is_met() {
        let config = defconfig_with(&["CONFIG_A=y\nCONFIG_B=y\nCONFIG_C=y\n# CONFIG_D is not set"]);
        let expected = [
            "CONFIG_B=y (from f): it came out as m",
            "CONFIG_C=y (from f): it is unknown, or a dependency is off",
        ];
        assert_eq!(config.missing_from("CONFIG_A=y\nCONFIG_B=m\n"), expected);
    }

    /// What kconfig would make of the config in a tree that lacks these options.
    fn missing_without(config: &Config, gone: &[&str]) -> Vec<String> {
        let merged = config.merged("");
        let kept = merged.lines().filter(|line| !gone.contains(&option_in(line).unwrap().0));
        config.missing_from(&kept.collect::<Vec<_>>().join("\n"))
    }

    #[test]
    fn the_shipped_configs_survive_options_that_were_renamed_or_removed() {
        let not_in_5_10 = ["CPU_MITIGATIONS", "SPECULATION_MITIGATIONS", "SLUB_TINY", "SYSCTL"];
        let not_in_7_3 = ["PROC_SYSCTL", "NFS_V4_1", "BASE_FULL", "RETPOLINE", "X86_5LEVEL"];
        for config in [Config::small(), Config::server()] {
            assert_eq!(missing_without(&config, &not_in_5_10), [""; 0]);
            assert_eq!(missing_without(&config, &not_in_7_3), [""; 0]);
            assert_eq!(
                missing_without(&config, &["PROC_SYSCTL", "SYSCTL"]),
                ["CONFIG_PROC_SYSCTL or CONFIG_SYSCTL (small needs it): \
                  it is unknown, or a dependency is off"]
            );
            // A report's bundle has all fragments in one.
            let bundled = Fragment::parse("bundle", &config.as_texts().2).unwrap();
            let bundled = Config::of_target("tinyconfig").with(&[bundled]);
            assert_eq!(missing_without(&bundled, &not_in_7_3), [""; 0]);
        }
    }

    #[test]
    fn the_shipped_configs_have_full_sized_tables_and_mitigations_under_each_name() {
        for config in [Config::small(), Config::server()] {
            let merged = config.merged("");
            for line in [
                "CONFIG_BASE_FULL=y",
                "# CONFIG_BASE_SMALL is not set",
                "CONFIG_SPECULATION_MITIGATIONS=y",
                "CONFIG_CPU_MITIGATIONS=y",
            ] {
                assert!(merged.lines().any(|it| it == line), "{line}");
            }
        }
    }

    #[test]
    fn every_need_of_a_shipped_config_is_one_of_its_options() {
        for text in [SMALL, SERVER] {
            assert_eq!(Fragment::of("f", text).needs.len(), text.matches(NEEDS).count());
        }
    }

    #[test]
    fn a_users_fragment_needs_all_its_options_and_may_turn_a_shipped_need_off() {
        let mine = "# needs a look\nCONFIG_NFS_V4_1=y\n# CONFIG_SMP is not set";
        let config = Config::server().with(&[Fragment::parse("mine", mine).unwrap()]);
        assert_eq!(
            missing_without(&config, &["NFS_V4_1"]),
            ["CONFIG_NFS_V4_1=y (from mine): it is unknown, or a dependency is off"]
        );
    }

    #[test]
    fn debug_information_stays_for_what_needs_btf() {
        let theirs = "# Automatically generated file\nCONFIG_DEBUG_INFO=y\n\
                      CONFIG_DEBUG_INFO_BTF=y\nCONFIG_SCHED_CLASS_EXT=y\n";
        let config = Config::of_file("c", theirs).unwrap();
        assert!(config.merged("").contains("CONFIG_DEBUG_INFO_BTF=y"));
        assert_eq!(missing_without(&config, &[]), [""; 0]);
        // Without pahole, kconfig drops both.
        let without_pahole = missing_without(&config, &["DEBUG_INFO_BTF", "SCHED_CLASS_EXT"]);
        assert!(without_pahole[0].contains("pahole"), "{without_pahole:?}");

        let off = Fragment::parse("f", "CONFIG_SCHED_CLASS_EXT=n").unwrap();
        assert!(!config.with(&[off]).merged("").contains("BTF=y"));
    }

    #[test]
    fn a_file_is_whole_or_a_fragment_over_small() {
        let whole = Config::of_file("c", "# Automatically generated file\nCONFIG_GONE=y").unwrap();
        assert!(matches!(whole.start, Start::Whole(_)) && whole.missing_from("").is_empty());
        assert_eq!(Config::of_file("c", "CONFIG_X=y").unwrap().name, "small + c");
        let problem = Config::of_file("c", "CONFIG_X=y\nSMP=y").unwrap_err();
        assert_eq!(problem, "c:2: expected CONFIG_NAME=value, found `SMP=y`");
    }
}
