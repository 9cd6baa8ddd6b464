//! How the structs that the daemon sends are declared.

/// Declares structs that the daemon sends. Other crates cannot construct them, so each has a twin
/// in `parts` that the daemon fills and converts, with the compiler checking every field.
macro_rules! sent {
    ($(
        $(#[$meta:meta])*
        pub struct $name:ident { $($(#[$field_meta:meta])* pub $field:ident: $type:ty,)* }
    )*) => {
        $(
            #[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
            $(#[$meta])*
            #[non_exhaustive]
            pub struct $name { $($(#[$field_meta])* pub $field: $type,)* }
        )*

        // Named out here, where a field's type means the public struct and not its twin.
        mod field_types {
            $(
                #[allow(non_snake_case, non_camel_case_types, unused_imports)]
                pub mod $name {
                    use super::super::*;
                    $(pub type $field = $type;)*
                }
            )*
        }

        #[allow(missing_docs)]
        pub(crate) mod parts {$(
            #[derive(Debug)]
            pub struct $name { $(pub $field: super::field_types::$name::$field,)* }

            impl From<$name> for super::$name {
                fn from(parts: $name) -> Self {
                    Self { $($field: parts.$field,)* }
                }
            }
        )*}
    };
}
pub(crate) use sent;
