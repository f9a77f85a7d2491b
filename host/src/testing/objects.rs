//! The Kubernetes objects of a case, which it writes out or names a file for.

use std::borrow::Cow;
use std::path::Path;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;
use serde_json::Value;

use crate::manifest::decode::decode;
use crate::manifest::yaml::{self, Document, FileLimits};
use crate::manifest::{DocumentPath, FieldError};

/// An object, a `file`, or a list or a List of those.
#[derive(Default, Deserialize)]
#[serde(transparent)]
pub struct Objects(pub Value);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ObjectFile {
    /// A file of objects, relative to the case, such as the output of `kubectl get -o yaml`.
    file: String,
}

/// An object, or a pattern for one.
#[derive(Deserialize, JsonSchema)]
pub struct WithKind {
    /// Such as `Deployment`.
    pub kind: String,
}

impl JsonSchema for Objects {
    fn schema_name() -> Cow<'static, str> {
        "Objects".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let (object, file) = (generator.subschema_for::<WithKind>(), generator.subschema_for::<ObjectFile>());
        json_schema!({"anyOf": [object, file, generator.subschema_for::<Vec<Self>>()]})
    }
}

impl Objects {
    /// Files are relative to `directory`.
    pub fn read(self, directory: &Path, at: &DocumentPath) -> Result<Vec<Value>, FieldError> {
        let documents = match self.0 {
            Value::Array(items) => {
                let mut objects = Vec::new();
                for (index, item) in items.into_iter().enumerate() {
                    objects.extend(Self(item).read(directory, &at.item(index))?);
                }
                return Ok(objects);
            }
            named if !named["file"].is_null() && named.get("kind").is_none() => {
                let path = directory.join(decode::<ObjectFile>(&named, at)?.file);
                let documents = yaml::read_file(&path, FileLimits::OBJECTS);
                documents.map_err(|error| at.member("file").error(error.in_file(&path)))?
            }
            list if decode::<WithKind>(&list, at)?.kind.ends_with("List") => {
                yaml::read(list.to_string().as_bytes(), FileLimits::OBJECTS).map_err(|error| at.error(error.message))?
            }
            object => return Ok(vec![object]),
        };
        Ok(documents.into_iter().map(Document::into_value).collect())
    }
}
