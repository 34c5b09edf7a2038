//! Asks the network's agents at their own health endpoints.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::Duration;

use futures_util::future::join_all;
use prost::Message;

use super::listener::{FindListener, Listener};
use crate::base::Url;
use crate::base::text::bounded;
use crate::config::Severity;
use crate::facts::agents::Agent;
use crate::facts::cluster::Pod;
use crate::facts::layout::Endpoint;
use crate::facts::{ErrorKind, Facts, ProbeError, Reply, Slot, SlotSet, slot_set, slots};
use crate::host::{Host, JobKind};
use crate::net::http::{Client, health_reply};
use crate::net::resolve::Resolve;
use crate::net::tls::LoadCredentials;
use crate::probe::cri::{self, messages::Empty};
use crate::probe::layout::{Locate, get_at_socket};
use crate::probe::{Caller, Context, Depth, Probe, SWEEP, Schedule};

const DEADLINE: Duration = Duration::from_secs(2);
const LOOPBACK: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);
/// Its port tells only a status code.
const CILIUM: &str = "Cilium";
const CILIUM_SOCKET: &str = "/var/run/cilium/cilium.sock";
/// NodeLocal DNSCache answers at the address that it gives to this link.
const DNS_CACHE_LINK: &str = "nodelocaldns";

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Http(u16, &'static str),
    Https(u16, &'static str),
    OfDnsCache(u16, &'static str),
    Socket(&'static str, &'static str),
    Grpc(u16),
    GrpcSocket(&'static str),
}

#[derive(PartialEq)]
struct Known {
    name: &'static str,
    /// It is asked if the CNI config has this plugin, or a required DaemonSet has one of these in its name.
    plugin: &'static str,
    daemon_sets: &'static [&'static str],
    /// Its name, where it runs outside a pod.
    program: &'static str,
    /// The first that answers counts.
    places: &'static [Place],
}

#[rustfmt::skip]
const KNOWN: &[Known] = &[
    Known { name: CILIUM, plugin: "cilium-cni", daemon_sets: &["cilium", "anetd"], program: "cilium-agent", places: &[Place::Http(9879, "/healthz")] },
    Known { name: "Calico's Felix", plugin: "calico", daemon_sets: &["calico-node", "canal"], program: "calico-felix", places: &[Place::Http(9099, "/readiness")] },
    Known { name: "aws-node", plugin: "aws-cni", daemon_sets: &["aws-node"], program: "aws-k8s-agent", places: &[Place::GrpcSocket("/var/run/aws-node/ipamd.sock"), Place::Grpc(50051)] },
    Known { name: "Azure CNS", plugin: "azure-vnet", daemon_sets: &["azure-cns"], program: "azure-cns", places: &[Place::Http(9090, "/readyz"), Place::Http(10092, "/readyz")] },
    Known { name: "Flannel", plugin: "flannel", daemon_sets: &["flannel"], program: "flanneld", places: &[Place::Http(8081, "/readyz"), Place::Http(8081, "/healthz")] },
    Known { name: "kube-router", plugin: "", daemon_sets: &["kube-router"], program: "kube-router", places: &[Place::Http(20244, "/healthz")] },
    Known { name: "Antrea", plugin: "antrea", daemon_sets: &["antrea-agent"], program: "antrea-agent", places: &[Place::Https(10350, "/readyz")] },
    Known { name: "Multus", plugin: "multus-shim", daemon_sets: &["multus"], program: "multus-daemon", places: &[Place::Socket("/run/multus/multus.sock", "/readyz"), Place::Socket("/run/multus/multus.sock", "/healthz")] },
    Known { name: "NodeLocal DNSCache", plugin: "", daemon_sets: &["node-local-dns", "nodelocaldns"], program: "node-cache", places: &[Place::OfDnsCache(8080, "/health"), Place::OfDnsCache(9254, "/health")] },
];

pub struct AgentsProbe {
    host: Host,
    last: Vec<Agent>,
}

#[derive(Clone, PartialEq)]
pub struct Wanted {
    known: &'static Known,
    /// The uid and name of each pod that it may run in. Those with its own name come first.
    pods: Vec<(String, String)>,
    dns_cache: Option<IpAddr>,
}

impl Probe for AgentsProbe {
    type Input = Vec<Wanted>;
    type Output = Vec<Agent>;
    const SLOT: Slot<Vec<Agent>> = slots::AGENTS;
    const READS: SlotSet = slot_set!(NETWORK, LINKS, PODS);
    /// Finding who listens reads every process, which no other caller may bring about.
    const SCHEDULE: Schedule = Schedule::every(SWEEP).when_failing(5).fresh_for(Caller::Root);
    const JOBS: &[JobKind] = &[
        JobKind::of::<Locate>(),
        JobKind::of::<FindListener>(),
        JobKind::of::<LoadCredentials>(),
        JobKind::of::<Resolve>(),
    ];

    fn new(context: &Context) -> Self {
        AgentsProbe { host: context.host.clone(), last: Vec::new() }
    }

    fn input(facts: &Facts) -> Option<Vec<Wanted>> {
        // The links are known only in the host's network namespace, and only there is loopback the host's.
        let (cni, links) = (&facts.network.known()?.cni, facts.links.known()?);
        let dns_cache = links.named(DNS_CACHE_LINK).and_then(|link| link.addresses.first()).map(|it| it.addr());
        let required = || {
            facts.pods.known().into_iter().flatten().filter(|it| it.required_daemon_set().is_some() && !it.is_over())
        };
        let wanted = |known: &'static Known| {
            let has_its_name =
                |pod: &&Pod| pod.daemon_set.iter().any(|set| known.daemon_sets.iter().any(|it| set.contains(it)));
            let is_used = cni.uses(&[known.plugin]);
            let pods = required().filter(has_its_name).chain(required().filter(|pod| is_used && pod.mounts_cni));
            let pods: Vec<_> = pods.map(|pod| (pod.uid.clone(), pod.full_name())).collect();
            (is_used || !pods.is_empty()).then_some(Wanted { known, pods, dns_cache })
        };
        let is_on = facts.config.severity(crate::check::AGENT.id) != Severity::Off;
        Some(KNOWN.iter().filter_map(wanted).collect::<Vec<_>>()).filter(|all| is_on && !all.is_empty())
    }

    async fn run(&mut self, wanted: &Vec<Wanted>, depth: Depth) -> Result<Vec<Agent>, ProbeError> {
        let asked = join_all(wanted.iter().map(|it| self.ask(it, depth))).await;
        self.last = asked.into_iter().filter_map(Result::transpose).collect::<Result<_, _>>()?;
        Ok(self.last.clone())
    }
}

impl AgentsProbe {
    /// `None` for an agent whose endpoint is turned off.
    async fn ask(&self, wanted: &Wanted, depth: Depth) -> Result<Option<Agent>, ProbeError> {
        let (name, host, mut stranger) = (wanted.known.name, self.host.for_target(wanted.known.name), None);
        for &place in wanted.known.places {
            let address = match place {
                Place::Http(port, _) | Place::Https(port, _) | Place::Grpc(port) => {
                    Some(SocketAddr::new(LOOPBACK, port))
                }
                Place::OfDnsCache(port, _) => match wanted.dns_cache {
                    Some(address) => Some(SocketAddr::new(address, port)),
                    None => continue,
                },
                Place::Socket(..) | Place::GrpcSocket(_) => None,
            };
            let mut answer = ask_at(&host, place, address).await;
            if answer.as_ref().is_err_and(ProbeError::needs_repeating) {
                answer = ask_at(&host, place, address).await;
            }
            let pod = wanted.pods.first().map(|(_, name)| name.clone());
            let mut agent = match answer {
                Ok(Reply { code: 400..500, .. }) => continue,
                Err(error) if !matches!(error.kind, ErrorKind::Timeout | ErrorKind::Untrusted) => continue,
                answer => Agent { name: name.to_owned(), pod, answer },
            };
            let before = self.last.iter().find(|it| it.name == name && it.answer == agent.answer);
            match (address, before.filter(|it| it.is_well() && depth == Depth::Cached)) {
                (None, _) => {}
                (Some(_), Some(before)) => agent.pod.clone_from(&before.pod),
                (Some(address), None) => {
                    let uids = wanted.pods.iter().map(|(uid, _)| uid.clone()).collect();
                    agent.pod = match host
                        .run(FindListener { address, uids, program: wanted.known.program.to_owned() })
                        .await?
                    {
                        Listener::InPod(uid) => wanted.pods.iter().find(|it| it.0 == uid).map(|it| it.1.clone()),
                        Listener::OnHost => None,
                        Listener::Other => {
                            let why = format!("what listens at {address} is not {name}, and is ignored");
                            stranger = Some(Agent { answer: Err(ProbeError::new(ErrorKind::Untrusted, why)), ..agent });
                            continue;
                        }
                    };
                }
            }
            if let Ok(reply @ Reply { code: 500.., .. }) = &mut agent.answer {
                reply.complaints.extend(if name == CILIUM { reason_of_cilium(&host).await } else { None });
            }
            return Ok(Some(agent));
        }
        Ok(stranger)
    }
}

async fn ask_at(host: &Host, place: Place, address: Option<SocketAddr>) -> Result<Reply, ProbeError> {
    let address = address.unwrap_or(SocketAddr::new(LOOPBACK, 0));
    match place {
        Place::Http(_, path) | Place::Https(_, path) | Place::OfDnsCache(_, path) => {
            let url = Url::local(matches!(place, Place::Https(..)), &address.ip().to_string(), address.port());
            Client::new(host).health(&Endpoint::plain(url.to_string()), path, DEADLINE).await
        }
        Place::Socket(socket, path) => {
            let (code, body) = get_at_socket(host, socket, path, DEADLINE).await?;
            Ok(health_reply(format!("{path} at {socket}"), code, &body))
        }
        Place::Grpc(_) => {
            ask_over_grpc(cri::Client::new(host, GRPC_HEALTH).over_tcp(address), &address.to_string()).await
        }
        Place::GrpcSocket(socket) => ask_over_grpc(cri::Client::new(host, GRPC_HEALTH), socket).await,
    }
}

const GRPC_HEALTH: &str = "grpc.health.v1.Health";
const SERVING: i32 = 1;

#[derive(Clone, PartialEq, Message)]
struct HealthCheckResponse {
    #[prost(int32, tag = "1")]
    status: i32,
}

/// Its status is given as the HTTP code of the same meaning.
async fn ask_over_grpc(mut client: cri::Client, place: &str) -> Result<Reply, ProbeError> {
    client.deadline = DEADLINE;
    let HealthCheckResponse { status } = client.call(place, "Check", Empty {}).await?;
    Ok(health_reply(place.to_owned(), if status == SERVING { 200 } else { 503 }, b"NOT_SERVING"))
}

async fn reason_of_cilium(host: &Host) -> Option<String> {
    let (_, body) = get_at_socket(host, CILIUM_SOCKET, "/v1/healthz", DEADLINE).await.ok()?;
    serde_json::from_slice::<serde_json::Value>(&body).ok()?["cilium"]["msg"].as_str().map(bounded)
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use http_body_util::{BodyExt, Full};
    use hyper::body::Bytes;
    use hyper::{HeaderMap, Response};
    use hyper_util::rt::{TokioExecutor, TokioIo};
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::{TcpListener, UnixListener};

    use super::*;

    #[tokio::test]
    async fn of_felix_table_only_the_parts_that_are_not_ready_are_quoted() {
        let directory = tempfile::tempdir().unwrap();
        let socket = directory.path().join("agent.sock");
        let listener = UnixListener::bind(&socket).unwrap();
        let serve = async {
            let (mut stream, _) = listener.accept().await.unwrap();
            assert!(stream.read(&mut [0; 1024]).await.unwrap() > 0);
            let table = "+--+\n| COMPONENT | READINESS |\n| graph | reporting ready |\n| dataplane | reporting non-ready |\n+--+";
            stream.write_all(format!("HTTP/1.0 503 No\r\n\r\n{table}").as_bytes()).await.unwrap();
        };
        let mut client = Client::new(&Host::without_helper());
        let (answer, ()) = tokio::join!(client.get_at_socket(&socket, "agent.sock", "/readiness", DEADLINE * 5), serve);
        let (code, body) = answer.unwrap();
        assert_eq!(health_reply(String::new(), code, &body).complaints, ["| dataplane | reporting non-ready |"]);
    }

    #[tokio::test]
    async fn a_status_of_grpc_health_becomes_a_code() {
        for (status, code) in [(1, 200), (2, 503)] {
            let listener = TcpListener::bind((LOOPBACK, 0)).await.unwrap();
            let address = listener.local_addr().unwrap();
            let answer = hyper::service::service_fn(move |request: hyper::Request<_>| async move {
                assert_eq!(request.uri().path(), "/grpc.health.v1.Health/Check");
                let trailers = HeaderMap::from_iter([("grpc-status".parse().unwrap(), 0.into())]);
                let body = Full::new(Bytes::from(vec![0, 0, 0, 0, 2, 8, status]));
                Ok::<_, Infallible>(Response::new(body.with_trailers(std::future::ready(Some(Ok(trailers))))))
            });
            let _server = crate::net::AbortOnDrop::spawn(async move {
                let stream = TokioIo::new(listener.accept().await.unwrap().0);
                hyper::server::conn::http2::Builder::new(TokioExecutor::new()).serve_connection(stream, answer).await
            });
            assert_eq!(ask_at(&Host::without_helper(), Place::Grpc(0), Some(address)).await.unwrap().code, code);
        }
    }
}
