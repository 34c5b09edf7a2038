//! What every other directory may use.

pub mod clock;
mod lock;
pub mod plain;
pub mod quantity;
pub mod redact;
mod remedy;
mod stage;
pub mod text;
mod url;
pub mod yaml;

pub use lock::lock;
pub use redact::Redacted;
pub use remedy::Remedy;
pub use stage::{Stage, Subject};
pub use url::Url;

/// The name that serde gives a variant without fields.
pub fn name_of(variant: impl serde::Serialize) -> &'static str {
    serde_variant::to_variant_name(&variant).unwrap_or_default()
}

/// By way of text, since `to_value` would put a second writer for each type into the program, and most of its memory is code.
pub fn json_of(value: &impl serde::Serialize) -> serde_json::Value {
    serde_json::to_vec(value).and_then(|text| serde_json::from_slice(&text)).unwrap_or_default()
}
