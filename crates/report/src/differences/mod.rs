//! What differs between two kernels beside their code: version, compiler, mitigations and config.

mod options;

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use slowhound_model::text::prose::{some_of, wrapped};
use slowhound_model::text::{self, format};

use options::OptionChange;

const MITIGATION: &str = "mitigation.";
const MAX_OPTIONS: usize = 12;

pub struct KernelFacts {
    /// As its image gives it.
    pub release: Option<String>,
    /// What its first boot saw.
    pub snapshot: BTreeMap<String, String>,
    pub config: Option<String>,
}

#[derive(Debug, PartialEq, Serialize)]
struct Change {
    name: String,
    base: String,
    head: String,
}

#[derive(Serialize)]
pub struct Differences {
    /// Each of these two is None if it is the same, or not known.
    version: Option<Change>,
    compiler: Option<Change>,
    mitigations: Vec<Change>,
    /// Those that touch a function which moved, or all code.
    options: Vec<OptionChange>,
    /// None unless both configs are known.
    other_options: Option<usize>,
    #[serde(skip)]
    has_profile: bool,
    #[serde(skip)]
    knows_compilers: bool,
}

impl KernelFacts {
    pub fn release(&self) -> Option<String> {
        let banner = || Some(text::one_line(self.snapshot.get("version")?.split(' ').nth(2)?));
        self.release.clone().or_else(banner)
    }

    /// The banner has the builder, and then the compiler with the linker, each in brackets.
    fn compiler(&self) -> Option<String> {
        let from_banner = || {
            let (_, tools) = self.snapshot.get("version")?.split_once(") (")?;
            let tools = tools.rsplit_once(") #")?.0;
            Some(tools.split_once(", ").map_or(tools, |it| it.0))
        };
        let from_config = || {
            let mut lines = self.config.as_ref()?.lines();
            Some(lines.find_map(|it| it.strip_prefix("CONFIG_CC_VERSION_TEXT="))?.trim_matches('"'))
        };
        let told = from_banner().or_else(from_config)?;
        // GCC starts with the name that it was called by, such as x86_64-linux-gnu-gcc-12.
        let (name, rest) =
            told.split_once(" (").filter(|it| !it.0.contains(' ')).unwrap_or_default();
        let plain = name.contains("gcc").then(|| format!("gcc ({rest}"));
        Some(text::short_line(plain.as_deref().unwrap_or(told), 100))
    }
}

impl Differences {
    /// `moved` has the functions whose cost has changed.
    pub fn between([base, head]: [&KernelFacts; 2], moved: &[String]) -> Self {
        let change = |name: &str, base: Option<String>, head: Option<String>| {
            let (base, head) = base.zip(head).filter(|it| it.0 != it.1)?;
            Some(Change { name: text::one_line(name), base, head })
        };
        let flaws = BTreeSet::from_iter(base.snapshot.keys().chain(head.snapshot.keys()));
        let mitigation = |key: &String| {
            let state = |it: &KernelFacts| {
                let own = it.snapshot.get(key).map_or("not affected, or not known to it", |it| it);
                (!it.snapshot.is_empty()).then(|| text::short_line(own, 200))
            };
            change(key.strip_prefix(MITIGATION)?, state(base), state(head))
        };
        let configs = base.config.as_deref().zip(head.config.as_deref());
        let changes = configs.map(|(base, head)| options::changes(base, head, moved));
        let (options, others): (Vec<_>, Vec<_>) =
            changes.into_iter().flatten().partition(OptionChange::is_relevant);
        Self {
            version: change("version", base.release(), head.release()),
            compiler: change("compiler", base.compiler(), head.compiler()),
            mitigations: flaws.into_iter().filter_map(mitigation).collect(),
            options,
            other_options: configs.map(|_| others.len()),
            has_profile: !moved.is_empty(),
            knows_compilers: base.compiler().and(head.compiler()).is_some(),
        }
    }

    /// Whether it has more than the version, in which most commits differ.
    pub fn may_explain(&self) -> bool {
        !self.mitigations.is_empty() || !self.options.is_empty()
    }

    pub fn text(&self) -> String {
        let line =
            |name: &str, value: &str| wrapped(value, &format!("  {name:<12} "), &" ".repeat(17));
        let arrow = |it: &Change| format!("{} -> {}", it.base, it.head);
        let mut text = "\nWhat differs between the two:\n\n".to_owned();
        text.extend(self.version.as_ref().map(|it| line("version", &arrow(it))));
        let otherwise = if self.knows_compilers { "the same" } else { "not known" };
        text += &line("compiler", &self.compiler.as_ref().map_or(otherwise.to_owned(), arrow));
        let mitigations = self.mitigations.iter().map(|it| format!("{}: {}", it.name, arrow(it)));
        let mut mitigations = Vec::from_iter(mitigations);
        mitigations.extend(
            mitigations.is_empty().then(|| "no difference on this machine's CPU".to_owned()),
        );

        let option = |it: &OptionChange| {
            let place = match &it.functions[..] {
                [] => "throughout the kernel".to_owned(),
                functions => format!("in {}", some_of(functions, 3, "function")),
            };
            match it.base == it.head {
                true => format!("{} differs in a long value, {place}", it.name),
                false => format!("{} {} -> {}, {place}", it.name, it.base, it.head),
            }
        };
        let mut options = Vec::from_iter(self.options.iter().take(MAX_OPTIONS).map(option));
        let unlisted = self.options.len().saturating_sub(MAX_OPTIONS);
        options.extend((unlisted > 0).then(|| format!("and {unlisted} more, which --json lists")));
        options.push(match self.other_options {
            None => "not compared: a kernel has no config beside it".to_owned(),
            Some(0) if options.is_empty() => "the same".to_owned(),
            Some(0) => "no other option differs".to_owned(),
            Some(count) if self.has_profile => {
                format!("{} with no known tie to what moved", format::count(count, "other option"))
            }
            Some(count) => format::count(count, "other option"),
        });
        for (name, lines) in [("mitigations", mitigations), ("config", options)] {
            let names = [name].into_iter().chain(std::iter::repeat(""));
            text.extend(names.zip(&lines).map(|(name, value)| line(name, value)));
        }
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kernel(banner: &str, spectre: &str, config: &str) -> KernelFacts {
        let snapshot =
            [("version", banner), ("mitigation.spectre_v2", spectre), ("mitigation.mds", "Same")];
        let snapshot = snapshot.map(|(name, value)| (name.to_owned(), value.to_owned())).into();
        KernelFacts { release: None, snapshot, config: Some(config.to_owned()) }
    }

    #[test]
    fn an_option_is_listed_for_the_functions_that_it_touches() {
        let base = kernel(
            "Linux version 6.1.0-1 (a@b) (x86_64-linux-gnu-gcc-12 (Debian 12.2.0-14) 12.2.0, GNU ld (GNU) 2.40) #1 SMP",
            "Retpolines",
            "CONFIG_RETPOLINE=y\nCONFIG_HZ=250\n# CONFIG_HARDENED_USERCOPY is not set\nCONFIG_XFS_FS=m\nCONFIG_PSI=y\n",
        );
        let head = kernel(
            "Linux version 6.12.0-1 (a@b) (clang version 17.0.6, LLD 17.0.6) #1 SMP",
            "IBRS",
            "CONFIG_MITIGATION_RETPOLINE=y\nCONFIG_HZ=1000\nCONFIG_HARDENED_USERCOPY=y\nCONFIG_SECURITY_LANDLOCK=y\nCONFIG_PSI=y\n",
        );
        let moved = ["__check_object_size", "landlock_unmask_layers", "psi_group_change"]
            .map(str::to_owned);
        let text = Differences::between([&base, &head], &moved).text();
        assert_eq!(
            Vec::from_iter(text.split_whitespace()).join(" "),
            "What differs between the two: version 6.1.0-1 -> 6.12.0-1 \
             compiler gcc (Debian 12.2.0-14) 12.2.0 -> clang version 17.0.6 \
             mitigations spectre_v2: Retpolines -> IBRS \
             config CONFIG_HARDENED_USERCOPY n -> y, in __check_object_size \
             CONFIG_SECURITY_LANDLOCK n -> y, in landlock_unmask_layers \
             CONFIG_HZ 250 -> 1000, throughout the kernel 1 other option with no known tie to what moved"
        );
    }
}
