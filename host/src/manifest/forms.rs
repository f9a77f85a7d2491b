//! Fields that can be written in more than one form.
//!
//! An untagged enum would do, but where no variant fits it cannot say why. These choose by the value's type first,
//! so that a mistake inside keeps its path and its cause.

use std::fmt;
use std::marker::PhantomData;

use schemars::JsonSchema;
use serde::de::value::{MapAccessDeserializer, MapDeserializer, SeqAccessDeserializer};
use serde::de::{self, IntoDeserializer, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::field::DocumentPath;

#[derive(JsonSchema)]
#[schemars(untagged)]
pub enum TextOr<M, T = String> {
    Text(T),
    Map(M),
}

impl<'de, M: Deserialize<'de>, T: Deserialize<'de>> Deserialize<'de> for TextOr<M, T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ByType::<Self>(PhantomData))
    }
}

#[derive(JsonSchema)]
#[schemars(untagged)]
pub enum OneOrMore<T> {
    One(T),
    More(Vec<T>),
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for OneOrMore<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ByType::<Self>(PhantomData))
    }
}

impl<T> OneOrMore<T> {
    /// Each with its path, where the whole stands at `at`.
    pub fn into_items(self, at: &DocumentPath) -> Vec<(DocumentPath, T)> {
        match self {
            Self::One(only) => vec![(at.clone(), only)],
            Self::More(items) => items.into_iter().enumerate().map(|(index, item)| (at.item(index), item)).collect(),
        }
    }
}

/// A field in which null says something, so that it differs from a field that is left out.
#[derive(JsonSchema)]
#[schemars(transparent)]
pub struct Stated<T>(#[schemars(with = "Option<T>")] pub Option<T>);

impl<T> Stated<T> {
    pub fn is_stated(&self) -> bool {
        self.0.is_some()
    }
}

impl<T> Default for Stated<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Stated<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        T::deserialize(deserializer).map(|value| Self(Some(value)))
    }
}

struct ByType<T>(PhantomData<T>);

impl<'de, M: Deserialize<'de>, T: Deserialize<'de>> Visitor<'de> for ByType<TextOr<M, T>> {
    type Value = TextOr<M, T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map or text (in quotes, if need be)")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Self::Value, E> {
        T::deserialize(text.into_deserializer()).map(TextOr::Text)
    }

    fn visit_map<A: MapAccess<'de>>(self, members: A) -> Result<Self::Value, A::Error> {
        M::deserialize(MapAccessDeserializer::new(members)).map(TextOr::Map)
    }

    fn visit_unit<E: de::Error>(self) -> Result<Self::Value, E> {
        self.visit_map(MapDeserializer::new(std::iter::empty::<((), ())>()))
    }
}

impl<'de, T: Deserialize<'de>> Visitor<'de> for ByType<OneOrMore<T>> {
    type Value = OneOrMore<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("one entry or a list of them")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Self::Value, E> {
        T::deserialize(text.into_deserializer()).map(OneOrMore::One)
    }

    fn visit_map<A: MapAccess<'de>>(self, members: A) -> Result<Self::Value, A::Error> {
        T::deserialize(MapAccessDeserializer::new(members)).map(OneOrMore::One)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Self::Value, A::Error> {
        Vec::deserialize(SeqAccessDeserializer::new(items)).map(OneOrMore::More)
    }

    fn visit_unit<E: de::Error>(self) -> Result<Self::Value, E> {
        Ok(OneOrMore::More(Vec::new()))
    }
}
