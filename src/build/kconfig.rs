//! Kernel configs: where one starts, what is laid over it, and whether that took.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::error::Error;
use crate::text;

const SMALL: &str = include_str!("../../configs/small.config");
const SERVER: &str = include_str!("../../configs/server.config");

/// What a distribution's config asks for that only its own builders have, or that would make two
/// builds of one commit differ.
const NEUTRAL: [(&str, &str); 9] = [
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
];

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
}

impl Config {
    pub fn small() -> Self {
        let small = Fragment { name: "small".to_owned(), options: options_in(SMALL) };
        Self { name: "small".to_owned(), fragments: vec![small], ..Self::of_target("tinyconfig") }
    }

    pub fn server() -> Self {
        let server = Fragment { name: "server".to_owned(), options: options_in(SERVER) };
        Self { name: "server".to_owned(), ..Self::small().with(&[server]) }
    }

    pub fn of_target(target: &str) -> Self {
        Self {
            name: target.to_owned(),
            start: Start::Target(target.to_owned()),
            fragments: Vec::new(),
        }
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
        let fragments = self.layered(Options::new());
        match &self.start {
            Start::Target(target) => (Some(target), String::new(), fragments),
            Start::Whole(options) => (
                None,
                options.iter().map(|(name, value)| line_of(name, value) + "\n").collect(),
                fragments,
            ),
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
        let had_any = base.contains_key("DEBUG_INFO");
        base.retain(|name, _| !name.starts_with("DEBUG_INFO"));
        base.extend(had_any.then(|| ("DEBUG_INFO_NONE".to_owned(), "y".to_owned())));
        base.extend(NEUTRAL.map(|(name, value)| (name.to_owned(), value.to_owned())));
        self.layered(base)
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
            for (name, value) in layer.iter().filter(|option| is_last_word(option.0)) {
                text += &(line_of(name, value) + "\n");
            }
        }
        text
    }

    /// What the fragments asked for and `dot_config` does not have.
    pub fn missing_from(&self, dot_config: &str) -> Vec<String> {
        let got = options_in(dot_config);
        let missing = self.wanted().into_iter().filter_map(|(name, (value, fragment))| {
            let actual = got.get(name).map(String::as_str);
            let instead = match actual {
                _ if actual.unwrap_or("n") == value => return None,
                Some(other) => format!("it came out as {other}"),
                None => "it is unknown, or a dependency is off".to_owned(),
            };
            Some(format!("CONFIG_{name}={value} (from {}): {instead}", fragment.name))
        });
        missing.collect()
    }
}

impl Fragment {
    pub fn parse(name: &str, text: &str) -> Result<Self, String> {
        let is_wrong =
            |line: &str| !line.is_empty() && !line.starts_with('#') && option_in(line).is_none();
        if let Some((index, line)) = text.lines().map(str::trim).enumerate().find(|l| is_wrong(l.1))
        {
            let line = text::short_line(line, 60);
            return Err(format!(
                "{name}:{}: expected CONFIG_NAME=value, found `{line}`",
                index + 1
            ));
        }
        Ok(Self { name: name.to_owned(), options: options_in(text) })
    }
}

fn option_in(line: &str) -> Option<(&str, &str)> {
    let (name, value) = match line.strip_prefix("# CONFIG_") {
        Some(unset) => (unset.strip_suffix(" is not set")?, "n"),
        None => line.strip_prefix("CONFIG_")?.split_once('=')?,
    };
    let is_name = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    is_name.then_some((name, value.trim()))
}

fn options_in(text: &str) -> Options {
    let options = text.lines().filter_map(|line| option_in(line.trim()));
    options.map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
}

fn line_of(name: &str, value: &str) -> String {
    match value {
        "n" => format!("# CONFIG_{name} is not set"),
        _ => format!("CONFIG_{name}={value}"),
    }
}

pub fn missing_options_error(commit: &str, missing: &[String]) -> Error {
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

    #[test]
    fn a_file_is_whole_or_a_fragment_over_small() {
        let whole = Config::of_file("c", "# Automatically generated file\nCONFIG_GONE=y").unwrap();
        assert!(matches!(whole.start, Start::Whole(_)) && whole.missing_from("").is_empty());
        assert_eq!(Config::of_file("c", "CONFIG_X=y").unwrap().name, "small + c");
        let problem = Config::of_file("c", "CONFIG_X=y\nSMP=y").unwrap_err();
        assert_eq!(problem, "c:2: expected CONFIG_NAME=value, found `SMP=y`");
    }
}
