//! The suites that a lab knows.

use super::{Suite, file, fio, hackbench, micro, stress_ng, will_it_scale};
use crate::error::{Error, Result};
use crate::text;
use crate::yaml::Source;

pub struct Catalog(Vec<Suite>);

impl Catalog {
    /// Those in code, and these files by their names. A file replaces a suite of its name.
    pub fn with(files: impl IntoIterator<Item = (String, Source)>) -> Result<Self> {
        let coded =
            [micro::suite, hackbench::suite, stress_ng::suite, fio::suite, will_it_scale::suite];
        let mut suites = Vec::from(coded.map(|suite| suite()));
        for (name, source) in files {
            suites.retain(|suite| suite.name != name);
            let (file, suite) = (source.name.clone(), file::read(name, source)?);
            let clashes = |other: &&Suite| other.keys.iter().any(|key| suite.keys.contains(key));
            if let Some(Suite { name, .. }) = suites.iter().find(clashes) {
                return Err(Error::input(format!("{file}: the suite {name} has the same job key")));
            }
            suites.push(suite);
        }
        Ok(Self(suites))
    }

    pub fn all(&self) -> &[Suite] {
        &self.0
    }

    /// By its name, or by a job key that selects it.
    pub fn find(&self, name: &str) -> Result<&Suite> {
        let found = self.0.iter().find(|suite| suite.name == name).or(self.selected_by(name));
        found.ok_or_else(|| {
            let advice = text::suggest(name, self.0.iter().map(|suite| &suite.name));
            Error::input(format!("unknown suite `{}`; {advice}", text::one_line(name)))
        })
    }

    pub fn selected_by(&self, key: &str) -> Option<&Suite> {
        self.0.iter().find(|suite| suite.keys.iter().any(|own| own == key))
    }
}
