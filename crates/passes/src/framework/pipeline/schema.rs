use serde_json::{Map, Value, json};

use super::parse::MAX_ROUNDS;
use super::{Pipeline, VERSION};
use crate::framework::registry::{PassEntry, Registry};

impl Pipeline {
    /// The JSON Schema of pipelines over the passes of a registry, for editors.
    pub fn schema(registry: &Registry) -> Value {
        let entries = json!({"type": "array", "items": {"$ref": "#/$defs/entry"}});
        let names = json!({"enum": registry.passes().iter().map(PassEntry::name).collect::<Vec<_>>()});
        let group = json!({
            "description": "Runs until a round changes nothing",
            "type": "object",
            "properties": {"repeat": entries, "at_most": {"type": "integer", "minimum": 1, "maximum": MAX_ROUNDS}},
            "required": ["repeat", "at_most"],
            "additionalProperties": false,
        });
        let include = json!({
            "description": "The passes of another pipeline",
            "type": "object",
            "properties": {
                "include": {"description": "A built-in pipeline, or a file from this one's folder", "type": "string"},
                "from": {"description": "Start at this pass", "type": "string"},
                "until": {"description": "End before this pass", "type": "string"},
                "skip": {"description": "Passes to leave out", "type": "array", "items": {"type": "string"}},
                "set": {"description": "Options to change, each by PASS.OPTION", "type": "object"},
            },
            "required": ["include"],
            "additionalProperties": false,
        });
        let forms: Vec<Value> =
            [names, group, include].into_iter().chain(registry.passes().iter().map(with_options)).collect();
        json!({
            "$schema": "https://json-schema.org/draft/2020-12/schema",
            "title": "A surgec pipeline",
            "type": "object",
            "properties": {
                "$schema": {"type": "string"},
                "version": {"const": VERSION},
                "description": {"type": "string"},
                "target": {"description": "A built-in target, a file, or a target itself", "type": ["string", "object", "null"]},
                "float": {"$ref": "#/$defs/float"},
                "protect": {"description": "Nodes to leave as they are", "type": "array", "items": {"type": "string"}},
                "report_only": {"description": "Write a model only where -o says", "type": "boolean"},
                "passes": entries,
            },
            "required": ["version", "passes"],
            "additionalProperties": false,
            "$defs": {
                "float": {"description": "Whether rewrites may change how floats round", "enum": ["rounding", "exact"]},
                "entry": {"anyOf": forms},
            },
        })
    }
}

fn with_options(pass: &PassEntry) -> Value {
    let mut properties = Map::from_iter([
        ("pass".into(), json!({"const": pass.name()})),
        ("float".into(), json!({"$ref": "#/$defs/float"})),
    ]);
    properties.extend(pass.options());
    json!({"description": pass.description(), "type": "object", "properties": properties, "required": ["pass"], "additionalProperties": false})
}
