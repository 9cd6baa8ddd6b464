//! The OpenRPC document, generated from the types.

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Value, json};

use crate::{Error, Event, Method, Progress, method};

/// The OpenRPC document that describes every method and type.
pub fn openrpc() -> Value {
    let settings = SchemaSettings::draft07()
        .with(|settings| settings.definitions_path = "/components/schemas".into());
    let mut document = Document { schemas: settings.into_generator(), methods: Vec::new() };
    method::describe_all(&mut document);
    // No method returns these: they travel in notifications and errors.
    document.schemas.subschema_for::<(Event, Progress, Error)>();
    // The options of the other kinds of loop.
    document.schemas.subschema_for::<(crate::ReviewOptions, crate::PromptOptions)>();
    json!({
        "openrpc": "1.3.2",
        "info": {"title": "rlctl", "version": env!("CARGO_PKG_VERSION")},
        "methods": document.methods,
        "components": {"schemas": document.schemas.take_definitions(true)},
    })
}

pub(crate) struct Document {
    schemas: SchemaGenerator,
    methods: Vec<Value>,
}

impl Document {
    pub fn add<M: Method<Output: JsonSchema> + JsonSchema>(&mut self) {
        let schema = M::json_schema(&mut self.schemas).to_value();
        let required = |name: &str| {
            schema["required"].as_array().is_some_and(|names| names.iter().any(|n| n == name))
        };
        let properties = schema["properties"].as_object().into_iter().flatten();
        let params: Vec<_> = properties
            .map(|(name, schema)| json!({"name": name, "required": required(name), "schema": schema}))
            .collect();
        self.methods.push(json!({
            "name": M::NAME,
            "description": schema["description"],
            "paramStructure": "by-name",
            "params": params,
            "result": {"name": "result", "schema": self.schemas.subschema_for::<M::Output>()},
        }));
    }
}
