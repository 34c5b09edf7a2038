//! Secrets that span lines, which no rule for one line can see.

use super::names::{is_of_name, kind_of};
use super::{MARK, words};

/// An RSA key of 8,192 bits has about this many lines.
const KEY_LINES: usize = 110;

/// Must come before lines are picked from a log, or cut from it.
pub fn blank_across_lines(lines: &mut [String]) {
    blank_keys(lines);
    blank_values(lines);
}

fn edge(line: &str, word: &str) -> Option<usize> {
    line.rfind(word).filter(|&at| line[at..].contains("PRIVATE KEY"))
}

/// Every line from BEGIN to END, whatever stands around it. Where one end is cut off, the lines that look like a key's.
fn blank_keys(lines: &mut [String]) {
    let is_body = |line: &&mut String| {
        words(line, |c| c.is_ascii_alphanumeric() || "+/=".contains(c))
            .any(|(_, word)| word.len() >= 60 || word.ends_with('='))
    };
    let blank = |line: &mut String| *line = MARK.to_owned();
    let mut index = 0;
    while let Some(line) = lines.get(index) {
        let (begins, ends) = (edge(line, "-----BEGIN"), edge(line, "-----END"));
        let (before, after) = lines.split_at_mut(index);
        let after = &mut after[1..];
        if begins > ends {
            match after.iter().take(KEY_LINES).position(|line| edge(line, "-----END").is_some()) {
                Some(count) => {
                    after[..count].iter_mut().for_each(blank);
                    index += count + 1;
                }
                None => after.iter_mut().take_while(is_body).for_each(blank),
            }
        } else if ends.is_some() && begins.is_none() {
            // A key's last line may be short.
            let mut earlier = before.iter_mut().rev();
            earlier.next().into_iter().chain(earlier.take_while(is_body)).for_each(blank);
        }
        index += 1;
    }
}

/// YAML's `name: DB_PASSWORD` with its `value:` below, and `password: |` with its text below.
fn blank_values(lines: &mut [String]) {
    for index in 1..lines.len() {
        let above = lines[index - 1].trim_end();
        let is_secret = || {
            words(above.trim_end_matches(['|', '>', '-']), is_of_name)
                .last()
                .is_some_and(|(_, name)| kind_of(name).is_some())
        };
        let line = &lines[index];
        let start = if [": |", ": |-", ": >", ": >-"].iter().any(|ending| above.ends_with(ending)) {
            Some(0)
        } else {
            ["value:", "value\":"].iter().find_map(|field| Some(line.find(field)? + field.len()))
        };
        if let Some(start) = start.filter(|_| is_secret()) {
            lines[index] = format!("{} {MARK}", &line[..start]);
        }
    }
}
