//! `trimtab schema`.

use std::process::ExitCode;

use schemars::Schema;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use serde_json::{Value, json};

use super::output;
use crate::manifest::{API_VERSION, ControllerDocument};
use crate::testing::CaseDocument;

pub fn run() -> anyhow::Result<ExitCode> {
    output::print_json(&schema())?;
    Ok(ExitCode::SUCCESS)
}

/// One schema for manifests and cases, which may share a file. It is in draft 7, the newest that all editors know.
pub fn schema() -> Value {
    let settings = SchemaSettings::draft07().with_transform(RecursiveTransform(allow_blank_sections));
    let mut generator = settings.with(|settings| settings.inline_subschemas = true).into_generator();
    let [controller, case] =
        [generator.root_schema_for::<ControllerDocument>(), generator.root_schema_for::<CaseDocument>()].map(
            |mut schema| {
                for of_the_root in ["$schema", "definitions", "title"] {
                    schema.remove(of_the_root);
                }
                schema
            },
        );
    json!({
        "$schema": generator.settings().meta_schema,
        "title": "trimtab manifests and cases",
        "properties": {
            "apiVersion": {"const": API_VERSION, "description": "The version of this format."},
            "kind": {"enum": ["Controller", "Test"], "description": "`Controller` for a manifest, `Test` for a case."},
        },
        "required": ["apiVersion", "kind"],
        "if": {"properties": {"kind": {"const": "Test"}}, "required": ["kind"]},
        "then": case,
        "else": controller,
        "definitions": generator.take_definitions(true),
    })
}

/// The decoder takes null for an empty list or map.
fn allow_blank_sections(schema: &mut Schema) {
    if let Some(Value::String(only)) = schema.get("type")
        && (only == "array" || only == "object" && schema.get("required").is_none())
    {
        schema.insert("type".into(), json!([only, "null"]));
    }
    // Editors would fill in these empty values. The descriptions have the defaults that matter.
    schema.remove("default");
}
