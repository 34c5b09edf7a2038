//! The kubelet and the runtime log what a pod's probes and hooks have printed, and a command that cannot be run.

use std::collections::BTreeMap;

use super::{MaskLines, Pods};
use crate::base::text::mentions;

/// A pod's own words may follow one of these.
#[rustfmt::skip]
const LEADS: &[&str] = &[
    " output=", "\"output\":", "lifecycle hook", "' exited with ", "exec: ", "executable file ", "environment variable",
];
/// In an entry about one of these. The same words about a sandbox or the kubelet itself are the node's.
const OCCASIONS: &[&str] =
    &["probe", "hook", "execsync", "startcontainer", "createcontainer", "container start", "container creation"];
const WITHHELD: &str = "[withheld, since it may show a Secret that cannot be masked]";

/// Masks each entry that quotes a pod with that pod's values. If those are not known, the quote goes.
pub async fn mask_journal(mut pods: Option<&mut Pods>, lines: &mut [String]) {
    let mut by_pod: BTreeMap<Option<String>, Vec<&mut [String]>> = BTreeMap::new();
    // klog indents the further lines of a value.
    for entry in lines.chunk_by_mut(|_, next| next.starts_with([' ', '\t'])) {
        let text = entry.concat();
        if quote_in(&text).is_some() && mentions(&text, OCCASIONS) {
            by_pod.entry(pods.as_ref().and_then(|pods| pods.named_in(&text))).or_default().push(entry);
        }
    }
    for (uid, mut entries) in by_pod {
        let masked = async {
            let pods = pods.as_mut()?;
            let job = MaskLines {
                given: pods.given(&uid?).await.ok()?,
                started: None,
                lines: entries.iter().flat_map(|it| it.to_vec()).collect(),
            };
            pods.client.host.run(job).await.ok()
        };
        match masked.await {
            Some(masked) => {
                entries.iter_mut().flat_map(|it| it.iter_mut()).zip(masked).for_each(|(line, masked)| *line = masked)
            }
            None => entries.into_iter().for_each(withhold),
        }
    }
}

fn quote_in(line: &str) -> Option<usize> {
    LEADS.iter().filter_map(|lead| Some(line.find(lead)? + lead.len())).min()
}

fn withhold(entry: &mut [String]) {
    for (index, line) in entry.iter_mut().enumerate() {
        line.truncate(if index == 0 { quote_in(line).unwrap_or(line.len()) } else { 0 });
        line.push_str(WITHHELD);
    }
}

impl Pods {
    /// The uid of the pod that an entry is about. A pod can print any name, so one that names two has none.
    fn named_in(&self, entry: &str) -> Option<String> {
        let named = self.sandboxes.iter().filter(|sandbox| {
            let (pod, mut containers) = (&sandbox.metadata, self.containers.iter());
            entry.contains(&format!("\"{}/{}\"", pod.namespace, pod.name))
                || entry.contains(&format!("\"{}\"", pod.uid))
                || containers.any(|it| it.pod_sandbox_id == sandbox.id && entry.contains(&it.id))
        });
        let uids: Vec<&String> = named.map(|sandbox| &sandbox.metadata.uid).collect();
        uids.first().filter(|first| uids.iter().all(|uid| uid == *first)).map(|uid| uid.to_string())
    }
}
