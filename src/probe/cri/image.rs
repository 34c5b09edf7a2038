//! Whether the runtime has the image from which it makes each pod's sandbox.

use std::time::Duration;

use super::messages::{Empty, ImageSpec, ImageStatusRequest, ImageStatusResponse, ListImagesResponse};
use super::{Client, with_runtime};
use crate::facts::{Fact, Facts, ProbeError};
use crate::host::Host;
use crate::probe::Probe;

pub struct SandboxImageProbe(Client);

impl SandboxImageProbe {
    pub fn new(host: &Host) -> SandboxImageProbe {
        SandboxImageProbe(Client::new(host, "ImageService"))
    }
}

impl Probe for SandboxImageProbe {
    /// The socket, the image's name where known, and whether the runtime answers.
    type Input = (String, Option<String>, bool);
    type Output = bool;
    const PERIOD: Duration = Duration::from_secs(15);
    const CALM_PERIOD: Option<Duration> = Some(Duration::from_secs(24));

    fn input(facts: &Facts) -> Option<Self::Input> {
        let socket = with_runtime(facts)?.runtime.socket.clone();
        Some((socket, facts.sandbox_image().map(String::from), facts.runtime.error.is_none()))
    }

    fn fact(facts: &mut Facts) -> &mut Fact<bool> {
        &mut facts.has_sandbox_image
    }

    async fn look(&mut self, (socket, name, _): &Self::Input) -> Result<bool, ProbeError> {
        let Some(image) = name.clone() else {
            // The runtime's built-in default changes with its version, but is always called pause.
            let listed: ListImagesResponse = self.0.call(socket, "ListImages", Empty {}).await?;
            return Ok(listed
                .images
                .iter()
                .any(|image| image.pinned || image.repo_tags.iter().any(|tag| tag.contains("pause"))));
        };
        let status: ImageStatusResponse =
            self.0.call(socket, "ImageStatus", ImageStatusRequest { image: ImageSpec { image } }).await?;
        Ok(status.image.is_some())
    }
}
