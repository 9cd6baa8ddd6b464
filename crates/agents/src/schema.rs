//! The JSON schema of each role's answer.

use rlctl_engine::{Edit, Review, Role, Triage, Verification};
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde_json::Value;

/// The schema of `role`'s answer, in the dialect that claude and OpenAI's strict mode share.
/// Null for a role that answers freely.
pub fn schema(role: Role) -> Value {
    match role {
        Role::Review => generate::<Review>(),
        Role::Triage => generate::<Triage>(),
        Role::Verify => generate::<Verification>(),
        Role::Fix | Role::Reproduce => generate::<Edit>(),
        Role::Ask | Role::Work => Value::Null,
    }
}

fn generate<T: JsonSchema>() -> Value {
    // Strict mode allows no description beside a `$ref`, so everything is inlined.
    let mut settings = SchemaSettings::draft07().with_transform(RecursiveTransform(make_strict));
    settings.meta_schema = None;
    settings.inline_subschemas = true;
    settings.into_generator().into_root_schema_for::<T>().to_value()
}

/// Strict mode wants closed objects with every key required, and knows no format like `uint32`.
fn make_strict(schema: &mut Schema) {
    schema.remove("format");
    if let Some(properties) = schema.get("properties").and_then(Value::as_object) {
        let keys = properties.keys().cloned().collect();
        schema.insert("required".into(), keys);
        schema.insert("additionalProperties".into(), false.into());
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// The keywords that both vendors accept. A doc comment on a variant would bring in `oneOf`.
    const KEYWORDS: &[&str] = &[
        "additionalProperties",
        "description",
        "enum",
        "items",
        "minimum",
        "properties",
        "required",
        "title",
        "type",
    ];

    fn assert_strict(schema: &Value) {
        for keyword in schema.as_object().unwrap().keys() {
            assert!(KEYWORDS.contains(&keyword.as_str()), "{keyword} in {schema}");
        }
        assert!(schema.get("type").is_some(), "{schema}");
        if let Some(properties) = schema["properties"].as_object() {
            assert_eq!(schema["additionalProperties"], false);
            assert_eq!(schema["required"], json!(properties.keys().collect::<Vec<_>>()));
            properties.values().for_each(assert_strict);
        }
        schema.get("items").into_iter().for_each(assert_strict);
    }

    #[test]
    fn every_schema_is_strict() {
        for role in [Role::Review, Role::Triage, Role::Verify, Role::Fix, Role::Reproduce] {
            assert_eq!(schema(role)["type"], "object");
            assert_strict(&schema(role));
        }
    }

    #[test]
    fn an_optional_key_is_nullable() {
        let finding = &schema(Role::Review)["properties"]["findings"]["items"]["properties"];
        assert_eq!(finding["file"]["type"], json!(["string", "null"]));
        assert_eq!(finding["line"]["type"], json!(["integer", "null"]));
    }
}
