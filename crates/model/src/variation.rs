//! What is to be different when a finding's two kernels are measured again.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::job::{Case, alias_of};
use crate::suite::Suite;
use crate::text;

const MACHINE: &str = "machine";
const OPTION: &str = "CONFIG_";
const MAX_WORDS: usize = 16;

const USAGE: &str = "give KEY=VALUE words, such as machine=NAME, nr_task=8 or CONFIG_NAME=n";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Variation {
    pub machine: Option<String>,
    /// Of the case's suite.
    pub params: BTreeMap<String, String>,
    /// By their whole names.
    pub options: BTreeMap<String, String>,
}

impl Variation {
    /// The error is for the one who typed it.
    pub fn parse(written: &str) -> Result<Self, String> {
        let parts = Vec::from_iter(written.split('=').map(str::trim));
        let joined = parts.join("=");
        let words = joined.split_whitespace().map(|it| it.trim_end_matches([',', ';']));
        let (words, mut all) = (Vec::from_iter(words.filter(|it| !it.is_empty())), Self::default());
        if words.len() > MAX_WORDS {
            return Err(format!("that is more than {MAX_WORDS} changes"));
        }
        for word in words {
            let shown = text::short_line(word, 60);
            let pair = word.split_once('=').filter(|it| !it.0.is_empty() && !it.1.is_empty());
            let (key, value) = pair.ok_or_else(|| format!("`{shown}` says no change; {USAGE}"))?;
            let value = value.trim_matches(['"', '\'']).to_owned();
            let earlier = match key.strip_prefix(OPTION) {
                _ if key.eq_ignore_ascii_case(MACHINE) => all.machine.replace(value),
                None => all.params.insert(key.to_owned(), value),
                Some(name) if is_option(name, &value) => all.options.insert(key.to_owned(), value),
                Some(_) => {
                    return Err(format!("`{shown}` must set an option to y, m, n or a number"));
                }
            };
            if earlier.is_some() {
                return Err(format!("`{}` is given twice", text::short_line(key, 60)));
            }
        }
        Ok(all)
    }

    /// The machine's set-up stays, since a kernel argument or a sysctl can run anything.
    pub fn applied_to(&self, case: &Case, suite: &Suite) -> Result<Case> {
        let mut varied = case.clone();
        for (key, value) in &self.params {
            let param =
                suite.param(key).or_else(|| suite.param(alias_of(key)?)).ok_or_else(|| {
                    let advice = text::suggest(key, suite.params.iter().map(|it| &it.name));
                    Error::input(format!(
                        "{} has no parameter `{}`; {advice}",
                        suite.name,
                        text::short_line(key, 60)
                    ))
                })?;
            varied.params.0.insert(param.name.clone(), value.clone());
            varied.name += &format!(",{}={value}", param.name);
        }
        if !self.params.is_empty() {
            varied.check_against(suite)?;
        }
        Ok(varied)
    }

    /// As lines of a config.
    pub fn fragment(&self) -> String {
        self.options.iter().map(|(name, value)| format!("{name}={value}\n")).collect()
    }
}

/// A string could name a command or a file for the build.
fn is_option(name: &str, value: &str) -> bool {
    let is_number =
        value.strip_prefix("0x").map_or(value.parse::<u32>(), |it| u32::from_str_radix(it, 16));
    !name.is_empty()
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        && (["y", "m", "n"].contains(&value) || is_number.is_ok())
}

impl Display for Variation {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let machine = self.machine.iter().map(|it| format!("{MACHINE}={it}"));
        let others =
            self.params.iter().chain(&self.options).map(|(key, value)| format!("{key}={value}"));
        write!(out, "{}", text::short_line(&Vec::from_iter(machine.chain(others)).join(" "), 400))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_are_read_as_people_type_them() {
        let read = |text| Variation::parse(text).map(|it| it.to_string());
        let typed = "CONFIG_HZ=1000, nr_task = 8\u{a0}Machine=\"rack-1\"";
        assert_eq!(read(typed).unwrap(), "machine=rack-1 nr_task=8 CONFIG_HZ=1000");
        assert_eq!(read(" ").unwrap(), "");
        for wrong in ["rack-1", "a=", "a=1 a=2", "CONFIG_CMDLINE=init", "CONFIG_$(id)=y"] {
            assert!(read(wrong).is_err(), "{wrong}");
        }
    }
}
