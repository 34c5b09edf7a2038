//! `kubectl nodeready inspect`: each node's bundle, as a local file.

use std::fs::OpenOptions;
use std::io::Write;
use std::path::Path;
use std::sync::Mutex;

use jiff::Timestamp;

use super::arguments::{Nodes, node_named};
use super::ask::Asker;
use super::exit_for;
use super::kubectl::Kubectl;
use crate::base::lock;
use crate::console::{Exit, Failure, bundle_name, complain, print};
use crate::render::ErrorCode;
use crate::request::{Body, Request};

const AT_ONCE: usize = 8;

pub fn inspect(kubectl: &Kubectl, nodes: &Nodes, directory: &Path, flags: &[String]) -> Result<Exit, Failure> {
    std::fs::create_dir_all(directory).map_err(|error| format!("{}: {error}", directory.display()))?;
    let save = |node: &str| {
        let mut reply =
            Asker::new(kubectl, node).ask(&Request::new([&["inspect".to_owned()], flags].concat(), None))?;
        let bundle = std::mem::take(&mut reply.bundle);
        if reply.into_body()?.1 != Body::Bundle {
            return Err(Asker::new(kubectl, node).unreadable());
        }
        let file = directory.join(bundle_name(node, Timestamp::now()));
        write_new(&file, &bundle).map_err(|error| format!("cannot write {}: {error}", file.display()))?;
        Ok(print(&format!("wrote {}", file.display()))?)
    };
    let failures =
        for_each(&names(kubectl, &nodes.names, nodes.selector.as_deref())?, save).into_iter().filter_map(Result::err);
    Ok(failures.min_by_key(|exit| *exit as u8).unwrap_or(Exit::Ready))
}

/// With no name and no selector, all nodes.
pub fn names(kubectl: &Kubectl, named: &[String], selector: Option<&str>) -> Result<Vec<String>, Failure> {
    let mut names = match named {
        [] => kubectl.list_nodes(selector)?.iter().map(|it| node_named(&it.metadata.name)).collect::<Result<_, _>>()?,
        _ => named.to_vec(),
    };
    names.sort();
    names.dedup();
    if names.is_empty() { Err(Failure(ErrorCode::NotFound, "no node has those labels".to_owned())) } else { Ok(names) }
}

/// Works on several at once. One that fails is named, and holds up no other.
pub fn for_each<T: Send>(names: &[String], work: impl Fn(&str) -> Result<T, Failure> + Sync) -> Vec<Result<T, Exit>> {
    let (ahead, outcomes) = (Mutex::new(names.iter()), Mutex::new(Vec::new()));
    let next = || lock(&ahead).next();
    std::thread::scope(|scope| {
        for _ in 0..AT_ONCE.min(names.len()) {
            scope.spawn(|| {
                while let Some(name) = next() {
                    let outcome = work(name).map_err(|Failure(code, why)| {
                        complain(&format!("{name}: {why}"));
                        exit_for(code)
                    });
                    lock(&outcomes).push(outcome);
                }
            });
        }
    });
    std::mem::take(&mut lock(&outcomes))
}

/// It replaces no file, and only its owner may read it.
fn write_new(file: &Path, content: &[u8]) -> std::io::Result<()> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options
        .write(true)
        .create_new(true)
        .open(file)?
        .write_all(content)
        .inspect_err(|_| drop(std::fs::remove_file(file)))
}
