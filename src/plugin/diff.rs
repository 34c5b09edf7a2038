//! `kubectl nodeready diff`: asks each node for its settings, and finds the odd one.

use std::sync::Mutex;

use super::ask::Asker;
use super::inspect::{for_each, names};
use super::kubectl::Kubectl;
use crate::base::lock;
use crate::console::{Exit, Failure, Format, show_odd};
use crate::fleet::odd::Comparison;
use crate::report::Profile;
use crate::request::{Body, Request};

pub fn diff(kubectl: &Kubectl, named: &[String], selector: Option<&str>, format: Format) -> Result<Exit, Failure> {
    let (names, comparison) = (names(kubectl, named, selector)?, Mutex::new(Comparison::default()));
    if let [only] = &names[..] {
        return Err(format!("it takes two nodes to compare, and there is only {only}").into());
    }
    let outcomes = for_each(&names, |node| {
        let asker = Asker::new(kubectl, node);
        let (_, Body::Text(json)) = asker.ask(&Request::new(vec!["profile".to_owned()], None))?.into_body()? else {
            return Err(asker.unreadable());
        };
        let profile = serde_json::from_str(&json).map_err(|_| asker.unreadable())?;
        // A node must not pass for another.
        lock(&comparison).add(node, Profile { node: node.to_owned(), ..profile });
        Ok(())
    });
    let failure = outcomes.iter().filter_map(|it| it.err()).min_by_key(|exit| *exit as u8);
    let exit =
        if outcomes.iter().any(Result::is_ok) { show_odd(&lock(&comparison), format)? } else { Exit::CannotTell };
    Ok(failure.unwrap_or(exit))
}
