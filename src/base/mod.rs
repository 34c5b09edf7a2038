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
