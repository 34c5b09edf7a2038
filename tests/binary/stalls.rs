//! A journal or a systemd that takes no more holds up no answer.

use std::io::Write;
use std::net::TcpListener;
use std::os::fd::OwnedFd;
use std::os::unix::net::{UnixDatagram, UnixStream};

use crate::fake::Node;
use crate::program::{Daemon, command, eventually};

#[test]
fn verdicts_go_on_while_nothing_that_the_daemon_writes_is_read() {
    let (node, (mut journal, _unread)) = (Node::healthy(), UnixStream::pair().unwrap());
    journal.set_nonblocking(true).unwrap();
    while journal.write(b"x").is_ok() {}
    journal.set_nonblocking(false).unwrap();
    let notify = node.host.path("/notify");
    let _systemd = UnixDatagram::bind(&notify).unwrap();
    let is_taken = || {
        let sender = UnixDatagram::unbound().unwrap();
        sender.set_nonblocking(true).and_then(|()| sender.send_to(b"x", &notify)).is_ok()
    };
    while is_taken() {}

    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
    let mut serve = command(&["serve", "--config", &node.host.config, "--listen", &address]);
    let process = serve.env("NOTIFY_SOCKET", &notify).stderr(OwnedFd::from(journal)).spawn().unwrap();
    let daemon = Daemon { process, address, log: Default::default() };
    eventually("it listens", || std::net::TcpStream::connect(&daemon.address).is_ok());
    for _ in 0..3 {
        node.bus.set("containerd", "active", "running");
        assert_eq!(daemon.get("/ready?wait=30s").code, 200);
        node.bus.set("containerd", "inactive", "dead");
        eventually("the stop is seen", || daemon.get("/ready").code == 503);
    }
}
