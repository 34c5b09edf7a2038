//! Keeps an unchanged file from being parsed again.
//!
//! The YAML parser needs about 90 KiB of stack, and each of the helper's threads that has run it keeps that memory.

use std::collections::VecDeque;
use std::hash::{DefaultHasher, Hasher};
use std::sync::{Mutex, PoisonError};

use serde_json::Value;

const ENTRY_LIMIT: usize = 24;
const JSON_LIMIT: usize = 16 << 10;

type Parser = fn(&[u8]) -> Result<Value, String>;

/// Each mapping by the hash of its file, oldest first. It is kept as JSON, which is far smaller than a `Value`.
pub struct YamlCache(Mutex<VecDeque<(u64, Box<str>)>>);

impl YamlCache {
    pub const fn new() -> YamlCache {
        YamlCache(Mutex::new(VecDeque::new()))
    }

    pub fn get_or_parse(&self, bytes: &[u8], parse: Parser) -> Result<Value, String> {
        let entries = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let mut hasher = DefaultHasher::new();
        hasher.write(bytes);
        let hash = hasher.finish();
        let cached = entries().iter().find(|(key, _)| *key == hash).map(|(_, json)| serde_json::from_str(json));
        if let Some(Ok(value)) = cached {
            return Ok(value);
        }
        let value = parse(bytes)?;
        let json = value.to_string();
        if value.is_object() && json.len() <= JSON_LIMIT {
            let mut entries = entries();
            if entries.len() == ENTRY_LIMIT {
                entries.pop_front();
            }
            entries.push_back((hash, json.into()));
        }
        Ok(value)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::base::yaml::{parse, parse_mapping};

    fn is_cached(cache: &YamlCache, text: &str) -> bool {
        cache.get_or_parse(text.as_bytes(), |_| Err("parsed again".into())).is_ok()
    }

    #[test]
    fn only_an_unchanged_mapping_is_not_parsed_again() {
        let cache = YamlCache::new();
        for _ in 0..2 {
            assert_eq!(cache.get_or_parse(b"a: [1, b]", parse), Ok(json!({"a": [1, "b"]})));
        }
        assert!(is_cached(&cache, "a: [1, b]") && !is_cached(&cache, "a: [2, b]"));
        assert_eq!(cache.get_or_parse(b"# empty", parse), Ok(Value::Null));
        assert!(cache.get_or_parse(b"# empty", parse_mapping).is_err());
    }

    #[test]
    fn it_keeps_neither_large_files_nor_many() {
        let cache = YamlCache::new();
        let large = format!("a: {}", "b".repeat(JSON_LIMIT));
        for text in (0..=ENTRY_LIMIT).map(|number| format!("a: {number}")).chain([large.clone()]) {
            cache.get_or_parse(text.as_bytes(), parse).unwrap();
        }
        assert_eq!([&large, "a: 0", "a: 1"].map(|text| is_cached(&cache, text)), [false, false, true]);
    }
}
