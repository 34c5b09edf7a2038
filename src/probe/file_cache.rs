//! Tells cheaply whether files are as they were, which spares reading them again.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::facts::ProbeError;
use crate::host::{Host, HostFs, Job};

/// A job's last result.
#[derive(Default)]
pub struct FileCache<T> {
    last: Option<T>,
    /// What its files' fingerprint was just before they were read.
    fingerprint: Option<u64>,
}

impl<T: Clone> FileCache<T> {
    pub fn last(&self) -> Option<&T> {
        self.last.as_ref()
    }

    /// Runs the job only if `full`, or if one of the last result's `files` has changed.
    pub async fn refresh<J: Job<Output = T>>(
        &mut self,
        host: &Host,
        full: bool,
        files: fn(&T) -> BTreeSet<&String>,
        job: impl FnOnce(Option<&T>) -> J,
    ) -> Result<T, ProbeError> {
        let (earlier, mut fingerprint) = (self.fingerprint.take().filter(|_| !full), None);
        if let Some(last) = &self.last {
            fingerprint = Some(host.run(Fingerprint(files(last).into_iter().cloned().collect())).await?);
            if fingerprint == earlier {
                self.fingerprint = fingerprint;
                return Ok(last.clone());
            }
        }
        let found = host.run(job(self.last.as_ref())).await?;
        (self.last, self.fingerprint) = (Some(found.clone()), fingerprint);
        Ok(found)
    }
}

#[derive(Serialize, Deserialize)]
pub struct Fingerprint(pub Vec<String>);

impl Job for Fingerprint {
    const NAME: &'static str = "stamp";
    type Output = u64;

    fn run(self, fs: &HostFs) -> Result<u64, ProbeError> {
        Ok(fs.fingerprint(&self.0))
    }
}
