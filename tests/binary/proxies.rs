//! The API server is reached through the kubelet's proxy, of each kind that client-go knows.

use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufStream};
use tokio::net::{TcpListener, TcpStream};

use crate::fake::{Authority, Node};
use crate::program::Report;
use crate::real_nodes::write_kubeconfig;

const REACHED: &str = "https://api.invalid:6443 answers";
/// What the client must send, and the answer to it.
const SOCKS: [(&[u8], &[u8]); 3] = [
    (b"\x05\x02\x00\x02", b"\x05\x02"),
    (b"\x01\x03bob\x03a@b", b"\x01\x00"),
    (b"\x05\x01\x00\x03\x0bapi.invalid\x19\x2b", b"\x05\x00\x00\x01\0\0\0\0\0\0"),
];

async fn carry(client: impl AsyncRead + AsyncWrite + Unpin, is_socks: bool, port: u16) -> std::io::Result<()> {
    let mut client = BufStream::new(client);
    if is_socks {
        for (wanted, answer) in SOCKS {
            let mut sent = vec![0; wanted.len()];
            client.read_exact(&mut sent).await?;
            assert_eq!(sent, wanted);
            client.write_all(answer).await?;
            client.flush().await?;
        }
    } else {
        let mut head = String::new();
        while client.read_line(&mut head).await? > 2 {}
        assert!(
            head.starts_with("CONNECT api.invalid:6443 ") && head.contains("proxy-authorization: Basic Ym9iOmFAYg==")
        );
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
        client.flush().await?;
    }
    tokio::io::copy_bidirectional(&mut client, &mut TcpStream::connect(("127.0.0.1", port)).await?).await.map(drop)
}

fn check_through(node: &Node, scheme: &'static str, authority: &Authority) -> Report {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let proxy = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
    // The fake host cannot look this name up, so only the proxy can reach it.
    write_kubeconfig(node, "https://api.invalid:6443", json!({"token": "t"}));
    node.host
        .write("/proc/4242/environ", &format!("HTTPS_PROXY={scheme}://bob:a%40b@{}\0", proxy.local_addr().unwrap()));
    let (port, acceptor) = (node.api.port, authority.acceptor(&authority.issue("proxy"), false));
    runtime.spawn(async move {
        while let Ok((client, _)) = proxy.accept().await {
            let acceptor = acceptor.clone();
            tokio::spawn(async move {
                match scheme {
                    "https" => carry(acceptor.accept(client).await?, false, port).await,
                    _ => carry(client, scheme == "socks5", port).await,
                }
            });
        }
    });
    node.host.check()
}

#[test]
fn each_kind_of_proxy_leads_to_the_api_server() {
    for scheme in ["http", "https", "socks5"] {
        let node = Node::healthy();
        check_through(&node, scheme, &node.authority).says("", REACHED);
    }
}

#[test]
fn an_https_proxy_that_the_clusters_ca_does_not_vouch_for_is_not_used() {
    let report = check_through(&Node::healthy(), "https", &Authority::new());
    let api = report.check("node.api").to_string();
    assert!(!api.contains(REACHED) && api.contains("proxy"), "{api}");
}
