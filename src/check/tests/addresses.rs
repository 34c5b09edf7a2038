use super::links::{add, links, route_with};
use super::parts::cni;
use super::*;
use crate::facts::links::PodLink;

const DUPLICATED: &str = "network.addresses fail AddressDuplicated";

fn twin(world: &mut World) {
    let link = add(world, "veth2", "veth", "");
    link.master = Some(3);
    let pod = PodLink {
        pod: "bank/db".into(),
        link: link.index,
        addresses: vec![[10, 1, 0, 2].into()],
        ..PodLink::default()
    };
    links(world).pods.push(pod);
}

fn lose_reservation(world: &mut World, is_next: bool) {
    let (address, pool) = ([10, 1, 0, 2].into(), &mut cni(world).pools[0]);
    (pool.directory, pool.unrecorded, pool.next_in_use) = ("/ipam".into(), vec![address], is_next.then_some(address));
    links(world).pods[0].sandbox = "ab12".into();
}

#[test]
#[rustfmt::skip]
fn two_pods_with_one_address_and_reservations_that_are_lost() {
    expect(&[
        (twin, DUPLICATED, "shop/web and bank/db have 10.1.0.2"),
        (|w| { w.pass(1); twin(w); w.pass(9) }, "", "has free addresses"),
        (|w| { twin(w); route_with(w, "kube-ovn", "a_h"); cni(w).pools.clear() }, "", "no addresses through host-local"),
        (|w| lose_reservation(w, true), "network.addresses fail ReservationsLost", r"eth0' ab12 > /ipam/10.1.0.2)"),
        (|w| lose_reservation(w, false), "network.addresses warn ReservationsLost", "will give their addresses out twice"),
        (|w| { lose_reservation(w, true); links(w).pods[0].sandbox.clear() }, "network.addresses fail ReservationsLost", "kubectl drain n1"),
        (|w| { lose_reservation(w, true); links(w).pods.clear() }, "", "has free addresses"),
    ]);
}
