//! Callers that crowd the daemon keep out no other, and do not multiply its probes.

use std::io::Write;
use std::net::TcpStream;
use std::time::Instant;

use nix::sys::resource::{Resource, getrlimit, setrlimit};

use crate::fake::Node;
use crate::program::{Daemon, eventually};

const CROWD: usize = 2000;
/// Those of the callers, and the daemon's own.
const DESCRIPTOR_LIMIT: usize = 512 + 64;

fn crowd(daemon: &Daemon, says: &str) -> Vec<TcpStream> {
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
    setrlimit(Resource::RLIMIT_NOFILE, most.min(65536), most).unwrap();
    let call = |_| {
        let mut stream = TcpStream::connect(&daemon.address).unwrap();
        let _ = stream.write_all(says.as_bytes());
        stream
    };
    (0..CROWD).map(call).collect()
}

#[test]
fn a_new_caller_is_served_through_idle_slow_waiting_and_impatient_crowds() {
    let node = Node::healthy();
    node.bus.set("etcd", "inactive", "dead");
    let daemon = node.host.serve();
    daemon.get("/ready?fresh");
    let (usual, began, asked) = (daemon.descriptors(), Instant::now(), node.healthz.count("/healthz"));
    for says in [
        "",
        "GET /ready HTTP/1.1\r\nHo",
        "GET /ready?wait=10s HTTP/1.1\r\n\r\n",
        "GET /ready?fresh&wait=10s HTTP/1.1\r\n\r\n",
    ] {
        let _crowd = crowd(&daemon, says);
        // A daemon that made newcomers queue would keep this caller for 40 s.
        let called = Instant::now();
        assert_eq!([daemon.get("/livez").code, daemon.get("/ready").code], [200, 503], "{says:?}");
        assert!(called.elapsed().as_secs() < 4 && daemon.descriptors() <= DESCRIPTOR_LIMIT, "{says:?}");
    }
    assert!(daemon.figure("status", "RssAnon:") < 24 << 10);
    eventually("the descriptors are given back", || daemon.descriptors() <= usual + 4);
    assert!(node.healthz.count("/healthz") - asked <= began.elapsed().as_secs() as usize + 2);
}
