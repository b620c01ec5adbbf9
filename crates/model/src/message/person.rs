//! Somebody's name and mail address.

use serde::{Deserialize, Serialize};

use crate::text;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Person {
    pub name: String,
    pub address: String,
}

/// `Name <address>` or a bare address, with anything after it.
pub fn person_in(written: &str) -> Option<Person> {
    let (name, address) = match written.split_once('<') {
        Some((name, rest)) => (name, rest.split_once('>')?.0),
        None => ("", written.split_whitespace().next()?),
    };
    let (name, address) = (text::one_line(name.trim().trim_matches('"')), text::one_line(address));
    (address.contains('@') && !address.contains(['<', ' '])).then_some(Person { name, address })
}
