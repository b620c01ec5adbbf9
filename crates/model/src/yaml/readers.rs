//! The kinds of value that a key of the lab's files may hold.

use std::borrow::Cow;
use std::marker::PhantomData;
use std::path::Path;
use std::time::Duration;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserializer;

use super::keys::read_field;
use super::node::Node;
use crate::error::Result;
use crate::text::units;

pub trait Reader {
    type Value;

    fn read(node: &Node, lab: &Path) -> Result<Self::Value>;

    /// A scalar is text until its key says what it is, so any will do.
    fn schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": ["string", "number", "boolean", "null"] })
    }
}

/// Defines readers, each as `Name: Value = |node, lab| ...;`. Its schema may follow the value: `as`
/// a type that has one. `Name: Value = "word" => value, ...;` is a choice.
#[macro_export]
macro_rules! readers {
    () => {};
    ($(#[$doc:meta])* $vis:vis $name:ident: $value:ty = $($word:literal => $choice:expr),+; $($rest:tt)*) => {
        $(#[$doc])* $vis struct $name;
        impl $crate::yaml::Reader for $name {
            type Value = $value;
            fn read(node: &$crate::yaml::Node, _: &std::path::Path) -> $crate::error::Result<$value> {
                node.choice(&stringify!($name).to_lowercase(), &[$(($word, $choice)),+])
            }
            fn schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!({ "enum": [$($word),+] })
            }
        }
        $crate::readers!($($rest)*);
    };
    ($(#[$doc:meta])* $vis:vis $name:ident: $value:ty $(as $schema:ty)? = $read:expr; $($rest:tt)*) => {
        $(#[$doc])* $vis struct $name;
        impl $crate::yaml::Reader for $name {
            type Value = $value;
            fn read(node: &$crate::yaml::Node, lab: &std::path::Path) -> $crate::error::Result<$value> {
                let read: fn(&$crate::yaml::Node, &std::path::Path) -> $crate::error::Result<$value> = $read;
                read(node, lab)
            }
            $(fn schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
                generator.subschema_for::<$schema>()
            })?
        }
        $crate::readers!($($rest)*);
    };
}

/// For `#[serde(with)]`: one value, which may be missing only if its key has a default.
pub type One<R> = With<R>;
pub type Maybe<R> = With<Optional<R>>;
/// A lone value counts as a list of one.
pub type Many<R> = With<Items<R>>;
pub type MaybeMany<R> = With<Optional<Items<R>>>;

pub struct With<R>(PhantomData<R>);
pub struct Optional<R>(PhantomData<R>);
pub struct Items<R>(PhantomData<R>);

impl<R: Reader> With<R> {
    pub fn deserialize<'de, D: Deserializer<'de>>(field: D) -> Result<R::Value, D::Error> {
        read_field(field, R::read)
    }
}

impl<R: Reader> JsonSchema for With<R> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        std::any::type_name::<R>().into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        R::schema(generator)
    }
}

impl<R: Reader> Reader for Optional<R> {
    type Value = Option<R::Value>;

    fn read(node: &Node, lab: &Path) -> Result<Self::Value> {
        (!node.is_null()).then(|| R::read(node, lab)).transpose()
    }

    fn schema(generator: &mut SchemaGenerator) -> Schema {
        R::schema(generator)
    }
}

impl<R: Reader> Reader for Items<R> {
    type Value = Vec<R::Value>;

    fn read(node: &Node, lab: &Path) -> Result<Self::Value> {
        node.items().iter().map(|item| R::read(item, lab)).collect()
    }

    fn schema(generator: &mut SchemaGenerator) -> Schema {
        let item = R::schema(generator);
        json_schema!({ "anyOf": [item, { "type": "array", "items": item }] })
    }
}

readers! {
    pub Text: String = |node, _| node.string();
    pub Count: u64 = |node, _| node.parse(units::count);
    pub Percent: f64 = |node, _| node.parse(units::percent);
    pub Port: u16 = |node, _| node.parse(units::port);
    pub Time: Duration = |node, _| node.parse(units::duration);
    pub LongTime: Duration = |node, _| node.parse(units::long_duration);
    /// For what is checked against other keys first, or not used at all.
    pub Raw: Node as serde_json::Value = |node, _| Ok(node.clone());
}
