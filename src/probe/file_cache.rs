//! Tells cheaply whether files are as they were, which spares reading them again.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::facts::Gap;
use crate::host::{Host, HostFs, Job};

/// A job's last result.
#[derive(Default)]
pub struct Recalled<T> {
    last: Option<T>,
    /// What its files' stamp was just before they were read.
    stamp: Option<u64>,
}

impl<T: Clone> Recalled<T> {
    pub fn outdate(&mut self) {
        self.stamp = None;
    }

    /// Runs the job only if one of the last result's `files` has changed.
    pub async fn refresh<J: Job<Output = T>>(
        &mut self,
        host: &Host,
        files: fn(&T) -> BTreeSet<&String>,
        job: impl FnOnce(Option<&T>) -> J,
    ) -> Result<T, Gap> {
        let (earlier, mut stamp) = (self.stamp.take(), None);
        if let Some(last) = &self.last {
            stamp = Some(host.run(Stamp(files(last).into_iter().cloned().collect())).await?);
            if stamp == earlier {
                self.stamp = stamp;
                return Ok(last.clone());
            }
        }
        let found = host.run(job(self.last.as_ref())).await?;
        (self.last, self.stamp) = (Some(found.clone()), stamp);
        Ok(found)
    }
}

#[derive(Serialize, Deserialize)]
pub struct Stamp(Vec<String>);

impl Job for Stamp {
    const NAME: &'static str = "stamp";
    type Output = u64;

    fn run(self, fs: &HostFs) -> Result<u64, Gap> {
        Ok(fs.fingerprint(&self.0))
    }
}
