//! Reads a map into a struct that derives `Deserialize` and `JsonSchema`.
//!
//! The struct is the one definition of its keys: their doc comments and defaults make the schema and
//! the reference. A field other than a flag or a text names its [`Reader`] with `#[serde(with)]`.

use std::cell::Cell;
use std::fmt::Display;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::de::value::{Error as Refusal, MapDeserializer};
use serde::de::{DeserializeOwned, Error as _, IgnoredAny, IntoDeserializer, Visitor};
use serde::{Deserialize, Deserializer, forward_to_deserialize_any};
use serde_json::Value as Json;

use super::fields::Fields;
use super::node::{Node, Value};
use crate::error::{Error, Result};
use crate::text::units;

thread_local! {
    /// serde has no way to hand a field its node, so `Field` leaves that here for `read_field`.
    static CURRENT: Cell<Option<(Node, PathBuf)>> = const { Cell::new(None) };
}

/// A key is required only where its reader takes no missing value, which a schema cannot tell.
pub fn schema_of<T: JsonSchema>() -> Json {
    let optional = |schema: &mut schemars::Schema| drop(schema.remove("required"));
    let settings =
        SchemaSettings::draft07().with_transform(schemars::transform::RecursiveTransform(optional));
    settings.into_generator().into_root_schema_for::<T>().into()
}

pub fn keys_of(schema: &Json) -> Vec<&str> {
    schema["properties"].as_object().into_iter().flatten().map(|it| it.0.as_str()).collect()
}

/// Relative paths start at `lab`.
pub fn read<T: DeserializeOwned + JsonSchema>(node: &Node, lab: &Path) -> Result<T> {
    let schema = schema_of::<T>();
    let names = keys_of(&schema);
    let fields = Fields::of(node, &names)?;
    let field = |name| {
        let default = match &schema["properties"][name]["default"] {
            Json::Null => Value::Null,
            Json::Array(items) => {
                Value::List(items.iter().map(|it| node.with(scalar(it))).collect())
            }
            other => scalar(other),
        };
        Field { name, node: fields.get(name).cloned().unwrap_or_else(|| node.with(default)), lab }
    };
    let entries = MapDeserializer::new(names.iter().map(|&name| (name, field(name))));
    T::deserialize(entries).map_err(|refusal| Error::input(refusal.to_string()))
}

fn scalar(json: &Json) -> Value {
    Value::Scalar(json.as_str().map_or_else(|| json.to_string().into(), Into::into))
}

/// The node of a field, given to `read`.
pub fn read_field<'de, D: Deserializer<'de>, T>(
    field: D,
    read: impl FnOnce(&Node, &Path) -> Result<T>,
) -> Result<T, D::Error> {
    IgnoredAny::deserialize(field)?;
    let (node, lab) = CURRENT.take().ok_or_else(|| D::Error::custom("only YAML has this key"))?;
    read(&node, &lab).map_err(|error| D::Error::custom(error.message))
}

struct Field<'a> {
    name: &'a str,
    /// Null, at the place of its map, if it is missing and has no default.
    node: Node,
    lab: &'a Path,
}

fn refused(error: impl Display) -> Refusal {
    Refusal::custom(error)
}

impl<'de> Deserializer<'de> for Field<'_> {
    type Error = Refusal;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Refusal> {
        visitor.visit_str(self.node.text().map_err(refused)?)
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Refusal> {
        visitor.visit_bool(self.node.parse(units::boolean).map_err(refused)?)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Refusal> {
        if self.node.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Refusal> {
        CURRENT.set(Some((self.node.missing_as(self.name), self.lab.to_owned())));
        visitor.visit_unit()
    }

    forward_to_deserialize_any! {
        i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf unit unit_struct
        newtype_struct seq tuple tuple_struct map struct enum identifier
    }
}

impl IntoDeserializer<'_, Refusal> for Field<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}
