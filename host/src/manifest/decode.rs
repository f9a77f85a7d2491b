//! From a JSON value to a derived type.
//!
//! serde_json can do that too, but its errors are closed text that quotes the value, which may be a Secret's. This
//! deserializer names only the type that it found, and suggests the field or word that was meant. It also takes null
//! for an empty list or map, because templates leave sections blank.

use std::fmt::Display;

use serde::de::value::{MapAccessDeserializer, MapDeserializer, SeqDeserializer};
use serde::de::{self, DeserializeOwned, Deserializer, IntoDeserializer, Unexpected, Visitor};
use serde_json::Value;
use serde_path_to_error::Segment;

use super::field::{DocumentPath, FieldError, PathSegment};
use super::suggest::suggestion;

/// `at` is where the value stands in its document.
pub fn decode<T: DeserializeOwned>(value: &Value, at: &DocumentPath) -> Result<T, FieldError> {
    with_path(Decoder { value, anchor_levels: 0 }, at)
}

/// Passes over keys that start with `x-`, which are a place for anchors, in that many levels from the top.
pub fn decode_document<T: DeserializeOwned>(value: &Value, anchor_levels: u8) -> Result<T, FieldError> {
    with_path(Decoder { value, anchor_levels }, &DocumentPath::default())
}

fn with_path<T: DeserializeOwned>(decoder: Decoder<'_>, at: &DocumentPath) -> Result<T, FieldError> {
    serde_path_to_error::deserialize(decoder).map_err(|error| {
        let mut path = at.clone();
        for segment in error.path() {
            match segment {
                Segment::Seq { index } => path.0.push(PathSegment::Item(*index)),
                Segment::Map { key } | Segment::Enum { variant: key } => path.0.push(PathSegment::Member(key.clone())),
                Segment::Unknown => {}
            }
        }
        path.error(error.into_inner())
    })
}

#[derive(Debug, thiserror::Error)]
enum DecodeError {
    #[error("expected {expected}, found {found}")]
    WrongType { expected: String, found: &'static str },
    #[error("expected text, found {0}; put it in quotes")]
    Unquoted(&'static str),
    #[error("expected a whole number from 0 to {0}")]
    OutOfRange(u64),
    #[error("unknown field; {0}")]
    UnknownField(String),
    #[error("unknown name; {0}")]
    UnknownName(String),
    #[error("`{0}` is missing")]
    Missing(&'static str),
    #[error("{0}")]
    Invalid(String),
}

impl de::Error for DecodeError {
    fn custom<T: Display>(cause: T) -> Self {
        Self::Invalid(cause.to_string())
    }

    fn invalid_type(found: Unexpected<'_>, expected: &dyn de::Expected) -> Self {
        let found = match found {
            Unexpected::Bool(_) => "a boolean",
            Unexpected::Unsigned(_) | Unexpected::Signed(_) | Unexpected::Float(_) => "a number",
            Unexpected::Str(_) | Unexpected::UnitVariant => "text",
            Unexpected::Seq => "a list",
            Unexpected::Map => "a map",
            _ => "nothing",
        };
        Self::WrongType { expected: expected.to_string(), found }
    }

    fn unknown_field(field: &str, known: &'static [&'static str]) -> Self {
        Self::UnknownField(suggestion(field, known))
    }

    fn unknown_variant(name: &str, known: &'static [&'static str]) -> Self {
        Self::UnknownName(suggestion(name, known))
    }

    fn missing_field(field: &'static str) -> Self {
        Self::Missing(field)
    }
}

#[derive(Clone, Copy)]
struct Decoder<'a> {
    value: &'a Value,
    anchor_levels: u8,
}

impl<'a> Decoder<'a> {
    fn expected(self, what: &str) -> DecodeError {
        let found = match self.value {
            Value::Null => Unexpected::Unit,
            Value::Bool(value) => Unexpected::Bool(*value),
            Value::Number(_) => Unexpected::Unsigned(0),
            Value::String(text) => Unexpected::Str(text),
            Value::Array(_) => Unexpected::Seq,
            Value::Object(_) => Unexpected::Map,
        };
        de::Error::invalid_type(found, &what)
    }

    fn members(self) -> MapDeserializer<'a, impl Iterator<Item = (&'a str, Self)>, DecodeError> {
        let anchor_levels = self.anchor_levels.saturating_sub(1);
        let members = self.value.as_object().into_iter().flatten();
        let members = members.filter(move |(name, _)| self.anchor_levels == 0 || !name.starts_with("x-"));
        MapDeserializer::new(members.map(move |(name, value)| (name.as_str(), Self { value, anchor_levels })))
    }

    fn whole(self, most: u64) -> Result<u64, DecodeError> {
        self.value.as_u64().filter(|number| *number <= most).ok_or(DecodeError::OutOfRange(most))
    }
}

impl<'a> IntoDeserializer<'a, DecodeError> for Decoder<'a> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl<'a> Deserializer<'a> for Decoder<'a> {
    type Error = DecodeError;

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, DecodeError> {
        match self.value {
            Value::Null => visitor.visit_unit(),
            Value::Bool(value) => visitor.visit_bool(*value),
            Value::Number(number) => match (number.as_u64(), number.as_i64()) {
                (Some(whole), _) => visitor.visit_u64(whole),
                (_, Some(negative)) => visitor.visit_i64(negative),
                _ => visitor.visit_f64(number.as_f64().unwrap_or(f64::NAN)),
            },
            Value::String(text) => visitor.visit_borrowed_str(text),
            Value::Array(_) => self.deserialize_seq(visitor),
            Value::Object(_) => self.deserialize_map(visitor),
        }
    }

    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, DecodeError> {
        if self.value.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'a>>(self, _: &'static str, visitor: V) -> Result<V::Value, DecodeError> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_bool<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, DecodeError> {
        visitor.visit_bool(self.value.as_bool().ok_or_else(|| self.expected("true or false"))?)
    }

    fn deserialize_u16<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, DecodeError> {
        visitor.visit_u64(self.whole(u16::MAX.into())?)
    }

    fn deserialize_u32<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, DecodeError> {
        visitor.visit_u64(self.whole(u32::MAX.into())?)
    }

    fn deserialize_u64<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, DecodeError> {
        visitor.visit_u64(self.whole(u64::MAX)?)
    }

    fn deserialize_string<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, DecodeError> {
        match self.value {
            Value::String(text) => visitor.visit_borrowed_str(text),
            Value::Bool(_) => Err(DecodeError::Unquoted("a boolean")),
            Value::Number(_) => Err(DecodeError::Unquoted("a number")),
            _ => Err(self.expected("text")),
        }
    }

    fn deserialize_seq<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, DecodeError> {
        if !self.value.is_array() && !self.value.is_null() {
            return Err(self.expected("a list"));
        }
        let items = self.value.as_array().into_iter().flatten().map(|value| Self { value, anchor_levels: 0 });
        SeqDeserializer::new(items).deserialize_any(visitor)
    }

    fn deserialize_map<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, DecodeError> {
        if !self.value.is_object() && !self.value.is_null() {
            return Err(self.expected("a map"));
        }
        self.members().deserialize_any(visitor)
    }

    fn deserialize_struct<V: Visitor<'a>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, DecodeError> {
        self.deserialize_map(visitor)
    }

    fn deserialize_enum<V: Visitor<'a>>(
        self,
        _: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, DecodeError> {
        match self.value {
            Value::String(name) => visitor.visit_enum(name.as_str().into_deserializer()),
            Value::Object(one) if one.len() == 1 => visitor.visit_enum(MapAccessDeserializer::new(self.members())),
            _ => Err(self.expected(&format!("one of: {}", variants.join(", ")))),
        }
    }

    serde::forward_to_deserialize_any! {
        <V: Visitor<'a>>
        i8 i16 i32 i64 i128 u8 u128 f32 f64 char str bytes byte_buf unit unit_struct tuple tuple_struct
        identifier ignored_any
    }
}
