//! The JSON schema of each role's answer.

use rlctl_engine::{Edit, Review, Role, Triage, Verification};
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde_json::Value;

/// The schema of `role`'s answer, as OpenAI's strict mode wants it: with every key required.
/// Null for a role that answers freely.
pub fn schema(role: Role) -> Value {
    of_role(role, Required::EveryKey)
}

/// Like [`schema`], but a key with a default may be omitted, which avoids some retries.
pub(crate) fn lenient_schema(role: Role) -> Value {
    of_role(role, Required::KeysWithNoDefault)
}

#[derive(Clone, Copy, PartialEq)]
enum Required {
    EveryKey,
    KeysWithNoDefault,
}

fn of_role(role: Role, required: Required) -> Value {
    match role {
        Role::Review => generate::<Review>(required),
        Role::Triage => generate::<Triage>(required),
        Role::Verify => generate::<Verification>(required),
        Role::Fix | Role::Reproduce => generate::<Edit>(required),
        Role::Ask | Role::Work => Value::Null,
    }
}

fn generate<T: JsonSchema>(required: Required) -> Value {
    let transform = RecursiveTransform(move |schema: &mut Schema| restrict(schema, required));
    let mut settings = SchemaSettings::draft07().with_transform(transform);
    settings.meta_schema = None;
    // Strict mode allows no description beside a `$ref`.
    settings.inline_subschemas = true;
    settings.into_generator().into_root_schema_for::<T>().to_value()
}

/// Strict mode wants closed objects, and knows no default and no format like `uint32`.
fn restrict(schema: &mut Schema, required: Required) {
    schema.remove("format");
    schema.remove("default");
    if let Some(properties) = schema.get("properties").and_then(Value::as_object) {
        let keys = properties
            .iter()
            .filter(|(_, key)| required == Required::EveryKey || key.get("default").is_none())
            .map(|(name, _)| name.clone())
            .collect();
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
    fn only_a_key_with_a_default_may_be_left_out_of_a_lenient_schema() {
        let required = json!(["decision", "reason", "severity", "regression"]);
        assert_eq!(lenient_schema(Role::Triage)["required"], required);
        assert_eq!(lenient_schema(Role::Review), schema(Role::Review));
    }

    #[test]
    fn an_optional_key_is_nullable() {
        let finding = &schema(Role::Review)["properties"]["findings"]["items"]["properties"];
        assert_eq!(finding["file"]["type"], json!(["string", "null"]));
        assert_eq!(finding["line"]["type"], json!(["integer", "null"]));
    }
}
