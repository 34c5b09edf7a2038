//! Parts of the node that the tests of several checks change.

use std::time::Duration;

use super::{World, value};
use crate::facts::host::{Resources, Usage};
use crate::facts::kernel::Event;
use crate::facts::network::{Cni, Network};
use crate::facts::silence::Silence;
use crate::probe::kernel::rules::fault_in;

pub const KUBELET_DIR: usize = 0;
pub const IMAGES: usize = 1;

pub fn usage(world: &mut World, data_dir: usize) -> &mut Usage {
    value(&mut world.facts.storage)[data_dir].usage.as_mut().unwrap()
}

pub fn resources(world: &mut World) -> &mut Resources {
    value(&mut world.facts.resources)
}

pub fn network(world: &mut World) -> &mut Network {
    value(&mut world.facts.network)
}

pub fn cni(world: &mut World) -> &mut Cni {
    &mut network(world).cni
}

pub fn stop_forwarding(world: &mut World) {
    network(world).sysctls[0].value = Some("0".into());
}

pub fn logged<'a>(world: &'a mut World, line: &str, seconds_ago: u64) -> &'a mut Event {
    let ((fault, of), at) = (fault_in(line).unwrap(), world.tick_ago(seconds_ago));
    let events = &mut value(&mut world.facts.kernel).events;
    events.push(Event { fault, of, count: 1, first: at, last: at, line: Some(line.into()), is_blocked: false });
    events.last_mut().unwrap()
}

pub fn silence_for(world: &mut World, covers: Option<&str>, seconds: u64) {
    let (now, time) = (world.now, Duration::from_secs(seconds));
    let (covers, until, ends) = (covers.map(String::from), now.wall + time, now.tick.after(time));
    value(&mut world.facts.silences).push(Silence { covers, by: "root".into(), why: "a test".into(), until, ends });
}
