//! What a node has that an upgrade can take away, with no check the wiser after a reboot.

use serde::{Deserialize, Serialize};

use crate::base::Redacted;
use crate::facts::Facts;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Item {
    pub kind: Kind,
    pub name: Redacted,
    pub count: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    /// An extended resource, with how many are allocatable.
    Device,
    /// With how many cards it drives.
    GpuDriver,
    /// One that answers.
    CsiDriver,
    /// One that is in touch.
    EtcdMember,
}

pub fn inventory(facts: &Facts) -> Vec<Item> {
    let devices =
        facts.node().into_iter().flat_map(|node| &node.devices).map(|(name, it)| (Kind::Device, name, it.allocatable));
    let cards = facts.nvidia.known().into_iter().flat_map(|it| &it.cards);
    let cards = cards.filter_map(|card| Some((Kind::GpuDriver, card.driver.as_ref()?, 1)));
    let drivers = facts.csi.known().into_iter().flat_map(|it| &it.plugins).filter(|it| it.is_ready == Ok(true));
    let members = facts.etcd_voters.known().into_iter().flatten().filter(|it| it.in_touch);
    let all = (devices.chain(cards))
        .chain(drivers.map(|it| (Kind::CsiDriver, &it.driver, 1)))
        .chain(members.map(|it| (Kind::EtcdMember, &it.name, 1)));
    let mut items: Vec<Item> = Vec::new();
    for (kind, name, count) in all.filter(|(.., count)| *count > 0) {
        let name = Redacted::line(name);
        match items.iter_mut().find(|it| (it.kind, &it.name) == (kind, &name)) {
            Some(known) => known.count += u64::from(kind == Kind::GpuDriver),
            None => items.push(Item { kind, name, count }),
        }
    }
    items
}
