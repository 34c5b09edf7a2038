//! Patterns of pods and of taints, compiled once.

/// For one key.
pub const PATTERN_LIMIT: usize = 1000;
/// Longer than any name. Matching recurses at each star.
const LENGTH_LIMIT: usize = 512;
const ALTERNATIVE_LIMIT: usize = 32;
const EFFECTS: [&str; 3] = ["NoSchedule", "PreferNoSchedule", "NoExecute"];

#[derive(Clone, Debug, PartialEq)]
pub struct Pattern {
    pub text: String,
    alternatives: Vec<glob::Pattern>,
}

impl Pattern {
    /// `None` for one that nothing of its kind could match.
    pub fn parse(text: &str, complete: fn(&str) -> Option<String>) -> Option<Pattern> {
        let text = Some(text.trim()).filter(|text| text.len() <= LENGTH_LIMIT)?;
        let compile = |alternative: String| glob::Pattern::new(&complete(&alternative)?).ok();
        let alternatives = expand(text)?.into_iter().map(compile).collect::<Option<_>>()?;
        Some(Pattern { text: text.to_owned(), alternatives })
    }

    /// `name` is a pod's `namespace/name`, or a taint's `key=value:effect`.
    pub fn matches(&self, name: &str) -> bool {
        self.alternatives.iter().any(|pattern| pattern.matches(name))
    }
}

fn holds_only(text: &str, marks: &str) -> bool {
    text.chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(c) || "*?[]!".contains(c))
}

pub fn of_pod(text: &str) -> Option<String> {
    let (namespace, name) = text.split_once('/')?;
    let is_name = |part: &str| !part.is_empty() && holds_only(part, "-.") && !part.contains(char::is_uppercase);
    (is_name(namespace) && is_name(name)).then(|| text.to_owned())
}

/// As kubectl writes one: `KEY[=VALUE][:EFFECT]`.
pub fn of_taint(text: &str) -> Option<String> {
    let (rest, effect) = text.split_once(':').unwrap_or((text, "*"));
    let (key, value) = rest.split_once('=').unwrap_or((rest, "*"));
    let is_effect = EFFECTS.iter().any(|known| crate::base::text::fits(effect, known));
    (!key.is_empty() && holds_only(key, "-._/") && holds_only(value, "-._") && is_effect)
        .then(|| format!("{key}={value}:{effect}"))
}

/// `a{b,c}` stands for `ab` and `ac`.
fn expand(text: &str) -> Option<Vec<String>> {
    let Some((start, rest)) = text.split_once('{') else { return Some(vec![text.to_owned()]) };
    let (choices, rest) = rest.split_once('}')?;
    let ends = expand(rest).filter(|ends| ends.len() * choices.split(',').count() <= ALTERNATIVE_LIMIT)?;
    Some(
        choices
            .split(',')
            .flat_map(|choice| ends.iter().map(move |end| format!("{start}{}{end}", choice.trim())))
            .collect(),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_taint_matches_however_it_is_written() {
        let matches = |text| Pattern::parse(text, of_taint).map(|it| it.matches("example.com/gpu=true:NoSchedule"));
        for text in [
            "example.com/gpu",
            "example.com/gpu=true:NoSchedule",
            "example.com/gpu:NoSchedule",
            "example.com/gpu ",
            "example.com/{cpu, gpu}",
            "*",
        ] {
            assert_eq!(matches(text), Some(true), "{text}");
        }
        for text in ["example.com/gpu=false", "example.com/gpu:NoExecute", "example.com/g", "*true"] {
            assert_eq!(matches(text), Some(false), "{text}");
        }
        for text in ["", "a b", "a,b", "{a", "gpu:Never"] {
            assert_eq!(matches(text), None, "{text}");
        }
    }

    #[test]
    fn a_pod_pattern_that_no_name_could_match_is_refused() {
        let matches = |text| Pattern::parse(text, of_pod).map(|it| it.matches("kube-system/cilium-x"));
        assert_eq!(
            [" kube-system/{calico,cilium}-*", "*/a", "cilium-*", "a/b/c", "a/Cilium", "a/b c"].map(matches),
            [Some(true), Some(false), None, None, None, None]
        );
    }
}
