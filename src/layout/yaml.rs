//! Other programs' YAML and JSON files, read leniently.

use serde_json::Value;
use serde_saphyr::DuplicateKeyPolicy;

use crate::facts::{Gap, GapKind};
use crate::host::HostFs;

/// The first document of a file, which is the only one that Kubernetes components read.
pub fn read(fs: &HostFs, path: &str) -> Result<Value, Gap> {
    let text = fs.text(path)?;
    if let Ok(json @ Value::Object(_)) = serde_json::from_str(&text) {
        return Ok(json);
    }
    let options = serde_saphyr::options! { with_snippet: false, duplicate_keys: DuplicateKeyPolicy::LastWins };
    let invalid = |why: String| Gap::new(GapKind::Invalid, format!("{path}: {why}"));
    // The parser's own message may quote the file, which may hold a key.
    let documents: Vec<Value> = serde_saphyr::from_multiple_with_options(&text, options).map_err(|error| {
        invalid(error.location().map_or("not valid YAML".into(), |at| format!("not valid YAML at line {}", at.line())))
    })?;
    documents.into_iter().find(Value::is_object).ok_or_else(|| invalid("holds no YAML mapping".into()))
}
