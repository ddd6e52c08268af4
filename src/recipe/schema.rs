//! A JSON Schema for recipes, for editors.

use serde_json::{Map, Value, json};

use super::definition::TEMPLATE;
use super::keys::{self, Key, Shape};
use super::spec::Kind;

/// The schema of a recipe file. It knows keys and their shapes; what the values mean is checked on loading.
pub(crate) fn json_schema() -> Value {
    let plain = json!({ "type": ["string", "number", "boolean"] });
    let data = json!({ "anyOf": [plain, { "type": "array", "items": plain }] });
    let attributes = json!({ "type": "object", "additionalProperties": data });
    let mut sections = json!({
        "project": table(keys::PROJECT_KEYS.iter(), &[]),
        "vars": {
            "description": "Variables, for `${{ vars.name }}` and `--set name=value`.",
            "type": "object",
            "additionalProperties": data,
        },
        "axes": {
            "description": "Each axis is a list of values, a table of values with attributes, or a reference to a folder or JSON file that lists them.",
            "type": "object",
            "additionalProperties": { "anyOf": [
                { "type": "array", "items": plain, "minItems": 1 },
                { "type": "object", "additionalProperties": attributes, "minProperties": 1 },
                { "type": "string" },
            ] },
        },
    });
    let mut template = table(keys::STEP_KEYS.iter(), &[]);
    // A key may have another shape in each kind, as `base` has.
    for (name, property) in template["properties"].as_object_mut().into_iter().flatten() {
        let shapes = keys::STEP_KEYS.iter().filter(|key| key.name == name);
        *property = json!({
            "description": property["description"],
            "anyOf": Value::from_iter(shapes.map(|key| shape(key.shape))),
        });
    }
    sections[TEMPLATE] = json!({ "type": "object", "additionalProperties": template });
    for kind in Kind::ALL {
        let mut step = table(keys::of_kind(kind), &[]);
        let mut whole = requiring(keys::required(kind));
        if kind == Kind::Source {
            let origin =
                |(name, needs, _): &(&str, &[&str], _)| requiring(&[&[*name], *needs].concat());
            whole["oneOf"] = keys::ORIGINS.iter().map(origin).collect();
        }
        step["anyOf"] = json!([whole, requiring(&["extends"])]);
        sections[kind.as_str()] = json!({ "type": "object", "additionalProperties": step });
    }
    json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "Frit recipe",
        "type": "object",
        "properties": sections,
        "additionalProperties": false,
    })
}

/// `suite` is never required, since `[project]` may give it.
fn requiring(keys: &[&str]) -> Value {
    json!({ "required": Vec::from_iter(keys.iter().filter(|key| **key != "suite")) })
}

fn table<'a>(keys: impl Iterator<Item = &'a Key>, required: &[&str]) -> Value {
    let property = |key: &Key| {
        let mut schema = shape(key.shape);
        schema["description"] = key.about.into();
        (key.name.to_owned(), schema)
    };
    let properties: Map<String, Value> = keys.map(property).collect();
    json!({ "type": "object", "properties": properties, "required": required, "additionalProperties": false })
}

fn shape(wanted: Shape) -> Value {
    let text = json!({ "type": ["string", "number"] });
    let expression = json!({ "type": "string", "pattern": r"\$\{\{" });
    match wanted {
        Shape::Text => text,
        Shape::Texts => json!({ "anyOf": [text, { "type": "array", "items": text }] }),
        Shape::Boolean => json!({ "anyOf": [{ "type": "boolean" }, expression] }),
        Shape::Count => json!({ "anyOf": [{ "type": "integer", "minimum": 0 }, expression] }),
        Shape::Cores => {
            json!({ "anyOf": [{ "type": "integer", "minimum": 1 }, { "const": "all" }, expression] })
        }
        Shape::Table => {
            json!({ "type": "object", "additionalProperties": { "type": ["string", "number", "boolean"] } })
        }
        Shape::Pattern => {
            json!({ "type": "object", "additionalProperties": { "type": ["string", "number", "boolean", "array"] } })
        }
        Shape::Patterns => json!({ "type": "array", "items": shape(Shape::Pattern) }),
        Shape::Includes => {
            let entry = json!({ "anyOf": [text, table(keys::INCLUDE_KEYS.iter(), &["git"])] });
            json!({ "anyOf": [entry, { "type": "array", "items": entry }] })
        }
        Shape::Suite => json!({ "anyOf": [text, { "const": false }] }),
        Shape::Repositories => {
            let repository = table(keys::REPOSITORY_KEYS.iter(), &["url", "suite", "key"]);
            json!({ "type": "array", "items": repository })
        }
        Shape::Xfails => {
            json!({ "type": "array", "items": table(keys::XFAIL_KEYS.iter(), &["tests"]) })
        }
    }
}
