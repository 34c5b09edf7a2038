//! The only way from a command to a terminal or a file. It takes only what has passed the rules for secrets.

use std::fs::OpenOptions;
use std::io::{self, ErrorKind, IsTerminal, Write};
use std::os::unix::fs::FileTypeExt;
use std::path::{Component, Path};

use super::bundle;
use super::options::Output;
use crate::host::read_regular_file;
use crate::render::{Document, ErrorCode};
use crate::report::{Recording, Verdict};
use crate::store::replace_file;

/// No recording or bundle is larger.
const REPLACE_LIMIT: u64 = 64 << 20;

/// Where a command's messages go.
#[derive(Clone, Copy)]
pub enum Channel {
    Stdout,
    Stderr,
}

impl Channel {
    /// For a command that writes data to `file`, which must not mix with them.
    pub fn beside(file: Option<&Path>) -> Channel {
        if file.is_some_and(is_stdout) { Channel::Stderr } else { Channel::Stdout }
    }

    /// A reader that has gone, such as `head`, does not change the exit status.
    pub fn write(self, document: &Document) -> Result<(), String> {
        let write = |out: &mut dyn Write| out.write_all(document.as_bytes()).and_then(|()| out.flush());
        let outcome = match self {
            Channel::Stdout => write(&mut anstream::stdout()),
            Channel::Stderr => write(&mut anstream::stderr()),
        };
        let error = outcome.err().filter(|error| error.kind() != ErrorKind::BrokenPipe);
        error.map_or(Ok(()), |error| Err(format!("cannot write the output: {error}")))
    }

    fn is_terminal(self) -> bool {
        match self {
            Channel::Stdout => io::stdout().is_terminal(),
            Channel::Stderr => io::stderr().is_terminal(),
        }
    }

    pub fn show(self, verdict: &Verdict, output: Option<Output>) -> Result<(), String> {
        verdict.report.notices.iter().for_each(|notice| complain(notice));
        let usual = if self.is_terminal() { Output::Summary } else { Output::Text };
        self.write(&match output.unwrap_or(usual) {
            Output::Summary => Document::summary(verdict),
            Output::Text => Document::checklist(verdict),
            Output::Json => Document::report(verdict),
            Output::Jsonl => Document::event(None, verdict),
            Output::Brief => Document::brief(verdict),
        })
    }
}

pub fn print(text: &str) -> Result<(), String> {
    Channel::Stdout.write(&Document::text(text))
}

pub fn complain(why: &str) {
    let _ = Channel::Stderr.write(&Document::text(&format!("nodeready: {why}")));
}

/// Ends a command that has no answer. A caller who asked for JSON gets JSON too.
pub fn refuse(code: ErrorCode, why: &str) {
    complain(why);
    error_as_json(code, why);
}

pub fn error_as_json(code: ErrorCode, why: &str) {
    // The words themselves tell, since the error may be that they cannot be parsed.
    let words: Vec<String> = std::env::args_os().map(|word| word.to_string_lossy().into_owned()).collect();
    let joined = words
        .iter()
        .filter_map(|word| word.strip_prefix("--output=").or(word.strip_prefix("-o=")).or(word.strip_prefix("-o")));
    let apart =
        words.windows(2).filter(|pair| ["--output", "-o"].contains(&pair[0].as_str())).map(|pair| pair[1].as_str());
    if joined.chain(apart).any(|format| ["json", "jsonl"].contains(&format)) {
        let _ = Channel::Stdout.write(&Document::error(code, why));
    }
}

/// What is past the limits of `check --from` is still worth keeping, but its writer has to know.
pub fn recording_of(recording: &Recording) -> Document {
    let document = Document::json(recording);
    if let Err(why) = Recording::parse(document.as_bytes()) {
        complain(&format!("check --from will refuse it, since {why}"));
    }
    document
}

/// What a command saves. It replaces only an earlier one of its kind.
#[derive(Clone, Copy)]
pub enum Saved {
    Recording,
    Bundle,
}

impl Saved {
    /// It is asked before the work too, so that none is wasted.
    pub fn may_go_to(self, path: &Path) -> Result<(), String> {
        let is_free = match path.symlink_metadata() {
            _ if is_stdout(path) || is_stream(path) => true,
            Ok(meta) => meta.is_file() && (meta.len() == 0 || self.is_in(path)),
            // The write says what is wrong.
            Err(_) => true,
        };
        let kind = match self {
            Saved::Recording => "recording",
            Saved::Bundle => "bundle",
        };
        is_free.then_some(()).ok_or_else(|| {
            format!("cannot write {}: it exists, and is no {kind}. Give another name, or remove it", path.display())
        })
    }

    fn is_in(self, path: &Path) -> bool {
        read_regular_file(path, REPLACE_LIMIT).is_ok_and(|bytes| match self {
            Saved::Recording => Recording::is_one(&bytes),
            Saved::Bundle => bundle::is_bundle(&bytes),
        })
    }
}

/// Such as `/dev/null` or `/dev/fd/3`, and never a disk. Anywhere else, a link or pipe may be another user's trap.
fn is_stream(path: &Path) -> bool {
    path.starts_with("/dev")
        && !path.starts_with("/dev/shm")
        && !path.components().any(|step| step == Component::ParentDir)
        && path.symlink_metadata().is_ok_and(|meta| !meta.is_file())
        && path.metadata().is_ok_and(|meta| !meta.file_type().is_block_device())
}

fn is_stdout(path: &Path) -> bool {
    ["-", "/dev/stdout", "/dev/fd/1", "/proc/self/fd/1"].iter().any(|name| path == Path::new(name))
}

/// Only the owner may read it. A failed write leaves an older file as it was.
pub fn save(path: &Path, kind: Saved, content: &[u8]) -> Result<(), String> {
    kind.may_go_to(path)?;
    let saved = if is_stdout(path) {
        io::stdout().write_all(content).and_then(|()| io::stdout().flush())
    } else if is_stream(path) {
        OpenOptions::new().write(true).open(path).and_then(|mut stream| stream.write_all(content))
    } else {
        replace_file(path, content, 0o600)
    };
    saved.map_err(|error| format!("cannot write {}: {error}", path.display()))
}
