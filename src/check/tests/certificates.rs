use serde_json::json;

use super::*;
use crate::facts::certificate::{Certificate, Dates, Served};
use crate::facts::layout::Purpose;
use crate::facts::{ErrorKind, ProbeError};

const KUBELETS: usize = 0;
const APISERVERS: usize = 1;
const HOUR: i64 = 3600;
const DAY: i64 = 24 * HOUR;

fn dates(world: &World, age: i64, left: i64) -> Dates {
    Dates { from: world.ago(age).unwrap(), until: world.ago(-left).unwrap() }
}

fn date(world: &mut World, index: usize, age: i64, left: i64) -> &mut Certificate {
    let dates = dates(world, age, left);
    let certificate = &mut value(&mut world.facts.certificates)[index];
    certificate.dates = Ok(dates);
    certificate
}

fn serve(world: &mut World, left: i64) {
    *value(&mut world.facts.served) =
        vec![Served { url: "https://127.0.0.1:6443".into(), dates: dates(world, 365 * DAY, left) }];
}

#[test]
#[rustfmt::skip]
fn the_kubelets() {
    expect(&[
        (|w| { date(w, KUBELETS, 328 * DAY, 37 * DAY); }, "", "no certificate in use expires soon"),
        (|w| { date(w, KUBELETS, 20 * HOUR, 4 * HOUR); }, "", "no certificate in use expires soon"),
        (|w| { date(w, KUBELETS, 23 * HOUR, HOUR); w.configure_kubelet("rotateCertificates", json!(true)) }, "kubelet.certificates warn ExpiresSoon", "should have rotated it"),
        (|w| { date(w, KUBELETS, 340 * DAY, 25 * DAY); }, "kubelet.certificates warn ExpiresSoon", "rotateCertificates: true"),
        (|w| { date(w, KUBELETS, 365 * DAY, -1); w.die(KUBELET, "unable to load bootstrap kubeconfig") },
         "kubelet.certificates fail Expired, kubelet.unit < kubelet.certificates, kubelet.healthz < kubelet.certificates, node.ready < kubelet.certificates", "/client.pem has expired"),
        (|w| date(w, KUBELETS, 365 * DAY, -1).usage.purpose = Purpose::Serving, "kubelet.certificates warn Expired", "serving certificate"),
        (|w| {
            w.configure_kubelet("serverTLSBootstrap", json!(true));
            let certificate = date(w, KUBELETS, 0, 0);
            (certificate.usage.purpose, certificate.dates) = (Purpose::Serving, Err(ProbeError::new(ErrorKind::Missing, "")));
        }, "kubelet.certificates warn NeverIssued", "kubectl certificate approve"),
        (|w| w.layout().kubelet.other_name = Some("n2".into()), "kubelet.certificates warn IdentityMismatch", "--hostname-override=n1"),
        (|w| { w.layout().kubelet.other_name = Some("n2".into()); w.node().ready.as_mut().unwrap().status = "Unknown".into() },
         "kubelet.certificates fail IdentityMismatch, node.ready < kubelet.certificates", "its name is now n2"),
    ]);
}

#[test]
#[rustfmt::skip]
fn the_control_planes_on_disk_and_on_the_wire() {
    expect(&[
        (|w| { date(w, APISERVERS, 365 * DAY, -1); lose(&mut w.facts.apiserver, ErrorKind::Tls) },
         "control-plane.certificates fail Expired, control-plane.apiserver < control-plane.certificates", "Issue /apiserver.crt again"),
        (|w| { date(w, APISERVERS, 365 * DAY, -1); serve(w, 300 * DAY) }, "control-plane.certificates warn Expired", "still serves is valid"),
        (|w| serve(w, -1), "control-plane.certificates fail Expired", "though /apiserver.crt is renewed"),
        (|w| serve(w, DAY), "control-plane.certificates warn ExpiresSoon", "Restart kube-apiserver"),
        (|w| date(w, APISERVERS, 0, 0).dates = Err(ProbeError::new(ErrorKind::Missing, "gone")), "", "not read: gone"),
    ]);
}
