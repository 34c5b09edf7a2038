//! What the kubelet logs of a credential provider that fails. The pod sees only the registry's refusal.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::base::text::bounded;
use crate::facts::registries::{failed_pulls, registry_of};
use crate::facts::{Facts, ProbeError, Slot, SlotSet, slot_set, slots};
use crate::host::{HostFs, Job};
use crate::probe::kubelet::{LOG_WINDOW, log_since};
use crate::probe::{BACKSTOP, ProbeJob, Retry, Schedule};

const FLAG: &str = "--image-credential-provider-config";
const MESSAGES: [&str; 2] =
    ["Failed to provide credentials for image", "Failed getting credential from external registry"];
const REGISTRY_LIMIT: usize = 16;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct ReadProviderErrors {
    unit: String,
    file: Option<String>,
    /// Those from which a pull fails.
    registries: BTreeSet<String>,
}

impl ProbeJob for ReadProviderErrors {
    const SLOT: Slot<Self::Output> = slots::PROVIDER_ERRORS;
    const READS: SlotSet = slot_set!(LAYOUT, PODS);
    const SCHEDULE: Schedule = Schedule::every(30).slowing_to(BACKSTOP).retry(Retry::Backoff).not_on_demand();

    fn of(facts: &Facts) -> Option<ReadProviderErrors> {
        let kubelet = Some(&facts.layout.known()?.kubelet).filter(|it| it.sets(FLAG))?;
        let failed = failed_pulls(facts.pods.known()?).map(|(_, it, _)| registry_of(&it.image).to_owned());
        let registries: BTreeSet<String> = failed.collect::<BTreeSet<_>>().into_iter().take(REGISTRY_LIMIT).collect();
        (!registries.is_empty()).then(|| ReadProviderErrors {
            unit: kubelet.unit.clone(),
            file: kubelet.log_file.clone(),
            registries,
        })
    }
}

impl Job for ReadProviderErrors {
    const NAME: &'static str = "provider-errors";
    type Output = BTreeMap<String, String>;

    fn run(self, fs: &HostFs) -> Result<Self::Output, ProbeError> {
        let lines = log_since(fs, &self.unit, self.file.as_deref(), Timestamp::now() - LOG_WINDOW)?;
        let errors: Vec<&str> = lines.iter().filter_map(|(_, line)| provider_error(line)).collect();
        let newest =
            |name: String| Some((name.clone(), bounded(errors.iter().rfind(|it| it.contains(&format!("{name}/")))?)));
        Ok(self.registries.into_iter().filter_map(newest).collect())
    }
}

/// A pod can get such words into other lines, so they count only where the message begins.
pub fn provider_error(line: &str) -> Option<&str> {
    let (_, message) = if line.starts_with('{') { line.split_once("\"msg\":") } else { line.split_once("] ") }?;
    MESSAGES.iter().any(|start| message.trim_start_matches('"').starts_with(start)).then_some(message)
}

#[cfg(test)]
mod tests {
    use super::provider_error;

    #[test]
    fn only_the_kubelets_own_message_counts() {
        let own = r#""Failed to provide credentials for image" err="exit status 1" image="r.example/a""#;
        assert_eq!(provider_error(&format!("E0101 10:00:00.1 7 plugin.go:416] {own}")), Some(own));
        assert!(
            provider_error(r#"{"ts":1,"msg":"Failed to provide credentials for image","image":"r.example/a"}"#)
                .is_some()
        );
        assert_eq!(
            provider_error(&format!("E0101 10:00:00.1 7 pod_workers.go:1] \"Error syncing pod\" err=\"] {own}\"")),
            None
        );
    }
}
