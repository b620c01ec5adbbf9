//! A value as one line of space-separated, percent-escaped fields, which survives a serial port.
//!
//! The agent can use no crate, so this stands in for serde.

use std::fmt::Write;
use std::str::Split;
use std::time::Duration;

pub type Fields<'a> = Split<'a, char>;

pub trait Wire: Sized {
    /// Appends its fields, each followed by a space.
    fn put(&self, line: &mut String);
    fn take(fields: &mut Fields) -> Option<Self>;

    fn put_all(items: &[Self], line: &mut String) {
        items.len().put(line);
        items.iter().for_each(|item| item.put(line));
    }

    fn take_all(fields: &mut Fields) -> Option<Vec<Self>> {
        (0..usize::take(fields)?).map(|_| Self::take(fields)).collect()
    }
}

/// It ends in its length: a port that dropped a digit must not yield a smaller number.
pub fn encode(value: &impl Wire) -> String {
    let mut line = String::new();
    value.put(&mut line);
    format!("{line}{}\n", line.len())
}

/// Reads one line, given without its line end.
pub fn decode<T: Wire>(line: &str) -> Option<T> {
    let (body, length) = line.rsplit_once(' ')?;
    let mut fields = body.split(' ');
    let value = T::take(&mut fields)?;
    (fields.next().is_none() && length.parse() == Ok(body.len() + 1)).then_some(value)
}

macro_rules! as_printed {
    ($($kind:ty),*) => {$(
        impl Wire for $kind {
            fn put(&self, line: &mut String) {
                let _ = write!(line, "{self} ");
            }

            fn take(fields: &mut Fields) -> Option<Self> {
                fields.next()?.parse().ok()
            }
        }
    )*};
}
as_printed!(bool, i32, u16, u64, usize);

/// A struct is its fields in order.
macro_rules! record {
    ($name:ident { $($field:ident),* }) => {
        impl Wire for $name {
            fn put(&self, line: &mut String) {
                $(self.$field.put(line);)*
            }

            fn take(fields: &mut Fields) -> Option<Self> {
                Some(Self { $($field: Wire::take(fields)?),* })
            }
        }
    };
}

/// An enum is its variant's name, and then that variant's fields.
macro_rules! variants {
    ($name:ident { $($variant:ident $(($only:ident))? $({ $($field:ident),* })?),* }) => {
        impl Wire for $name {
            fn put(&self, line: &mut String) {
                match self {$(
                    Self::$variant $(($only))? $({ $($field),* })? => {
                        line.push_str(concat!(stringify!($variant), " "));
                        $($only.put(line);)?
                        $($($field.put(line);)*)?
                    }
                )*}
            }

            fn take(fields: &mut Fields) -> Option<Self> {
                match fields.next()? {
                    $(stringify!($variant) => {
                        $(let $only = Wire::take(fields)?;)?
                        $($(let $field = Wire::take(fields)?;)*)?
                        Some(Self::$variant $(($only))? $({ $($field),* })?)
                    })*
                    _ => None,
                }
            }
        }
    };
}
pub(super) use {record, variants};

/// Many bytes are one field.
impl Wire for u8 {
    fn put(&self, line: &mut String) {
        Self::put_all(&[*self], line);
    }

    fn take(fields: &mut Fields) -> Option<Self> {
        Self::take_all(fields)?.pop()
    }

    fn put_all(bytes: &[Self], line: &mut String) {
        line.push_str(&escape(bytes));
        line.push(' ');
    }

    fn take_all(fields: &mut Fields) -> Option<Vec<Self>> {
        unescape(fields.next()?)
    }
}

impl Wire for String {
    fn put(&self, line: &mut String) {
        u8::put_all(self.as_bytes(), line);
    }

    fn take(fields: &mut Fields) -> Option<Self> {
        Self::from_utf8(u8::take_all(fields)?).ok()
    }
}

impl Wire for Duration {
    fn put(&self, line: &mut String) {
        u64::try_from(self.as_micros()).unwrap_or(u64::MAX).put(line);
    }

    fn take(fields: &mut Fields) -> Option<Self> {
        u64::take(fields).map(Self::from_micros)
    }
}

impl<T: Wire> Wire for Vec<T> {
    fn put(&self, line: &mut String) {
        T::put_all(self, line);
    }

    fn take(fields: &mut Fields) -> Option<Self> {
        T::take_all(fields)
    }
}

impl<T: Wire> Wire for Option<T> {
    fn put(&self, line: &mut String) {
        T::put_all(self.as_slice(), line);
    }

    fn take(fields: &mut Fields) -> Option<Self> {
        Some(T::take_all(fields)?.pop())
    }
}

impl<A: Wire, B: Wire> Wire for (A, B) {
    fn put(&self, line: &mut String) {
        self.0.put(line);
        self.1.put(line);
    }

    fn take(fields: &mut Fields) -> Option<Self> {
        Some((A::take(fields)?, B::take(fields)?))
    }
}

fn escape(bytes: &[u8]) -> String {
    const DIGITS: &[u8; 16] = b"0123456789abcdef";
    let mut text = String::with_capacity(bytes.len());
    for &byte in bytes {
        match byte {
            b' ' => text.push('+'),
            _ if byte.is_ascii_graphic() && !b"%+".contains(&byte) => text.push(char::from(byte)),
            _ => text.extend(
                [b'%', DIGITS[usize::from(byte >> 4)], DIGITS[usize::from(byte & 15)]]
                    .map(char::from),
            ),
        }
    }
    text
}

fn unescape(field: &str) -> Option<Vec<u8>> {
    let mut bytes = Vec::with_capacity(field.len());
    let mut rest = field.bytes();
    while let Some(byte) = rest.next() {
        bytes.push(match byte {
            b'+' => b' ',
            b'%' => {
                let mut digit = || char::from(rest.next()?).to_digit(16);
                u8::try_from(digit()? * 16 + digit()?).ok()?
            }
            _ => byte,
        });
    }
    Some(bytes)
}
