//! YAML as a tree that remembers where each value stood.
//!
//! Scalars stay text until their key says what they are, so `y`, `010` and `"4"` mean what
//! their writer meant, and every mistake can be shown at its line.

mod fields;
mod keys;
mod node;
mod parse;
mod readers;

pub use fields::Fields;
pub use keys::{keys_of, read, schema_of};
pub use node::{Entry, Node, Source, Value};
pub use parse::{documents, single_document};
pub use readers::{
    Count, LongTime, Many, Maybe, MaybeMany, One, Percent, Port, Raw, Reader, Text, Time,
};
