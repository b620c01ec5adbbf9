//! The suites that a lab knows.

use std::collections::BTreeMap;

use super::{Suite, file, fio, hackbench, micro, program, stress_ng, will_it_scale};
use crate::error::{Error, Result};
use crate::text;
use crate::yaml::Source;

pub struct Catalog {
    suites: Vec<Suite>,
    /// By the suite's name. Only what uses such a file fails.
    broken: BTreeMap<String, Error>,
}

impl Catalog {
    /// Those in code, and these files by their names. A file replaces a suite of its name, even a bad one.
    pub fn with(files: impl IntoIterator<Item = (String, Result<Source>)>) -> Self {
        let coded =
            [micro::suite, hackbench::suite, stress_ng::suite, fio::suite, will_it_scale::suite];
        let mut catalog =
            Self { suites: coded.map(|suite| suite()).into(), broken: BTreeMap::new() };
        for (name, source) in files {
            catalog.suites.retain(|suite| suite.name != name);
            match source.and_then(|source| catalog.read(&name, source)) {
                Ok(suite) => catalog.suites.push(suite),
                Err(error) => drop(catalog.broken.insert(name, error)),
            }
        }
        catalog
    }

    fn read(&self, name: &str, source: Source) -> Result<Suite> {
        let (file, suite) = (source.name.clone(), file::read(name.to_owned(), source)?);
        let clashes = |other: &&Suite| other.keys.iter().any(|key| suite.keys.contains(key));
        match self.suites.iter().find(clashes) {
            Some(Suite { name, .. }) => {
                Err(Error::input(format!("{file}: the suite {name} has the same job key")))
            }
            None => Ok(suite),
        }
    }

    pub fn all(&self) -> &[Suite] {
        &self.suites
    }

    pub fn broken(&self) -> &BTreeMap<String, Error> {
        &self.broken
    }

    /// By its name, or by a job key that selects it.
    pub fn find(&self, name: &str) -> Result<&Suite> {
        let found = self.suites.iter().find(|suite| suite.name == name).or(self.selected_by(name));
        found.or_else(|| program::suite_named(name)).ok_or_else(|| self.lack_of(name, Error::input))
    }

    /// Why there is no such suite. `at` gives the problem its place.
    pub fn lack_of(&self, name: &str, at: impl Fn(String) -> Error) -> Error {
        if let Some(error) = self.broken.get(name) {
            return error.clone();
        }
        // `tbench` is another benchmark, and no slip for `dbench`.
        let is_slip = |own: &&String| {
            own.get(..2) == name.get(..2) && strsim::damerau_levenshtein(own, name) <= 2
        };
        let near = self
            .suites
            .iter()
            .flat_map(|suite| &suite.keys)
            .filter(|_| name.len() < 100)
            .find(is_slip);
        let (near, name) =
            (near.map(|it| format!("; did you mean `{it}`?")), text::short_line(name, 60));
        at(format!("unknown suite `{name}`{}", near.unwrap_or_default())).hint(
            "`slowhound suites list` has the lab's suites, and a file in its suites/ adds one",
        )
    }

    pub fn selected_by(&self, key: &str) -> Option<&Suite> {
        self.suites.iter().find(|suite| suite.keys.iter().any(|own| own == key))
    }
}
