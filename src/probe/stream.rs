//! A fact that its system pushes. It is current only while the stream is open.

use std::time::Duration;

use super::Context;
use crate::facts::{Facts, ProbeError, Slot, SlotSet};
use crate::host::JobKind;

pub enum Next {
    /// The value has changed, or is known to hold still.
    Event,
    /// The stream is over, and may be opened again where it ended.
    Ended,
    /// The peer no longer knows where it was, so all has to be read again.
    Expired,
}

pub trait Stream: Send + 'static {
    /// What the stream needs from other facts. A change starts it anew.
    type Input: Clone + PartialEq + Send + Sync + 'static;
    type Output: PartialEq + Send + 'static;

    const SLOT: Slot<Self::Output>;
    /// What `input` and `is_peer_away` read.
    const READS: SlotSet;
    const JOBS: &[JobKind];

    fn new(context: &Context, input: Self::Input) -> Self;

    /// `None` where the stream does not apply.
    fn input(facts: &Facts) -> Option<Self::Input>;

    /// Another probe has found the peer away, and will find out when it is back.
    fn is_peer_away(facts: &Facts) -> bool;

    /// What is left of a pause that the peer has asked for.
    fn retry_after(&self) -> Duration;

    /// Reads the whole value, and where to follow it from.
    fn read(&mut self) -> impl Future<Output = Result<(), ProbeError>> + Send;

    /// Follows from where the last read or event left off. `Next::Event` says that the peer has accepted.
    fn open(&mut self) -> impl Future<Output = Result<Next, ProbeError>> + Send;

    fn next(&mut self) -> impl Future<Output = Result<Next, ProbeError>> + Send;

    fn value(&self) -> Self::Output;
}
