//! Whether the runtime has the image from which it makes each pod's sandbox.

use super::messages::{Empty, Image, ImageSpec, ImageStatusRequest, ImageStatusResponse, ListImagesResponse};
use super::{Client, IMAGE_SERVICE, with_runtime};
use crate::facts::{Facts, ProbeError, Slot, SlotSet, slot_set, slots};
use crate::host::JobKind;
use crate::probe::layout::Locate;
use crate::probe::{Context, Depth, Probe, SLOW_SWEEP, Schedule};

pub struct SandboxImageProbe(Client);

impl Probe for SandboxImageProbe {
    /// The socket, the image's name where known, whether the runtime has told that name, and whether it answers.
    type Input = (String, Option<String>, bool, bool);
    type Output = bool;
    const SLOT: Slot<Self::Output> = slots::SANDBOX_IMAGE;
    const READS: SlotSet = slot_set!(LAYOUT, RUNTIME);
    const SCHEDULE: Schedule = Schedule::every(SLOW_SWEEP).when_failing(15);
    const JOBS: &[JobKind] = &[JobKind::of::<Locate>()];

    fn new(context: &Context) -> Self {
        SandboxImageProbe(Client::new(&context.host, IMAGE_SERVICE))
    }

    fn input(facts: &Facts) -> Option<Self::Input> {
        let socket = with_runtime(facts)?.runtime.socket.clone();
        let is_told = facts.runtime.known().is_some_and(|it| it.sandbox_image.is_some());
        Some((socket, facts.sandbox_image().map(String::from), is_told, facts.runtime.error.is_none()))
    }

    async fn run(&mut self, (socket, name, is_told, _): &Self::Input, _: Depth) -> Result<bool, ProbeError> {
        if let Some(image) = name.clone() {
            let status: ImageStatusResponse =
                self.0.call(socket, "ImageStatus", ImageStatusRequest { image: ImageSpec { image } }).await?;
            if status.image.is_some() || *is_told {
                return Ok(status.image.is_some());
            }
        }
        // A name from its files may not be the one in use. Its built-in default changes with its version, but is always called pause.
        let listed: ListImagesResponse = self.0.call(socket, "ListImages", Empty {}).await?;
        let is_pause = |image: &Image| name.is_none() && image.repo_tags.iter().any(|tag| tag.contains("pause"));
        Ok(listed.images.iter().any(|image| image.pinned || is_pause(image)))
    }
}
