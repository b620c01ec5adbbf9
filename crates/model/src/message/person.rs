//! Somebody's name and mail address.

use mail_parser::Address;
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

pub(super) const LONGEST_ID: usize = 250;

/// In lower case, and without a `+suffix`.
pub fn bare_address(address: &str) -> String {
    let (local, domain) = address.rsplit_once('@').unwrap_or((address, ""));
    format!("{}@{domain}", local.split('+').next().unwrap_or(local)).to_lowercase()
}

pub(super) fn people(addresses: Option<&Address>) -> Vec<Person> {
    let person = |it: &mail_parser::Addr| {
        let name = text::shorten(&text::one_line(it.name().unwrap_or_default()), 100);
        Some(Person { name, address: text::short_line(it.address()?, LONGEST_ID) })
    };
    addresses.into_iter().flat_map(Address::iter).filter_map(person).collect()
}

pub(super) fn is_lists_address(mail: &mail_parser::Message, address: &str) -> bool {
    let link = format!("<mailto:{}>", address.to_lowercase());
    mail.header_raw("List-Post").is_some_and(|it| it.to_lowercase().contains(&link))
}
