//! Other programs' YAML and JSON files, read leniently.

use serde_json::Value;
use serde_saphyr::DuplicateKeyPolicy;

/// Of all scalars, once aliases are expanded.
const EXPANDED_LIMIT: usize = 4 << 20;

const NO_MAPPING: &str = "holds no YAML mapping";

/// The first document of a file, which is the only one that Kubernetes components read.
pub fn parse_mapping(bytes: &[u8]) -> Result<Value, String> {
    Some(parse(bytes)?).filter(Value::is_object).ok_or_else(|| NO_MAPPING.to_owned())
}

/// For a file that may be empty, or hold only comments.
pub fn parse(bytes: &[u8]) -> Result<Value, String> {
    let text = decode(bytes);
    if let Ok(json @ Value::Object(_)) = serde_json::from_str(&text) {
        return Ok(json);
    }
    let options = serde_saphyr::options! {
        with_snippet: false,
        duplicate_keys: DuplicateKeyPolicy::LastWins,
        budget: serde_saphyr::budget! { max_total_scalar_bytes: EXPANDED_LIMIT },
    };
    // The parser's own message may quote the file, which may hold a key.
    let documents: Vec<Value> =
        serde_saphyr::from_multiple_with_options(first_document(&text), options).map_err(|error| {
            match error.location() {
                _ if matches!(error.original_error(), serde_saphyr::Error::Budget { .. }) => {
                    "too large or too deep, with its aliases".into()
                }
                Some(at) if is_indented_by_tab(&text, at.line()) => {
                    format!("not valid YAML: a tab indents line {}", at.line())
                }
                Some(at) => format!("not valid YAML at line {}", at.line()),
                None => "not valid YAML".into(),
            }
        })?;
    match documents.into_iter().find(|document| !document.is_null()) {
        Some(document) if !document.is_object() => Err(NO_MAPPING.to_owned()),
        document => Ok(document.unwrap_or_default()),
    }
}

/// Go's YAML reader takes UTF-16 after a byte order mark, so such a manifest runs.
fn decode(bytes: &[u8]) -> String {
    let utf16 = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        String::from_utf16_lossy(&rest.as_chunks().0.iter().copied().map(unit).collect::<Vec<_>>())
    };
    match bytes {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => String::from_utf8_lossy(rest).into_owned(),
    }
}

/// A mistake in a later document harms no component. Nothing but a separator may begin a line as one does.
fn first_document(text: &str) -> &str {
    let (mut end, mut has_content) = (0, false);
    for line in text.split_inclusive('\n') {
        let after_separator =
            line.strip_prefix("---").filter(|rest| rest.is_empty() || rest.starts_with(char::is_whitespace));
        if has_content && after_separator.is_some() {
            break;
        }
        has_content |= after_separator.unwrap_or(line).trim_start().starts_with(|first| !"#%".contains(first));
        end += line.len();
    }
    &text[..end]
}

fn is_indented_by_tab(text: &str, line: u64) -> bool {
    text.lines().zip(1..).any(|(text, number)| number == line && text.trim_start_matches(' ').starts_with('\t'))
}
