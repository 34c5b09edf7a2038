//! A container runtime's gRPC socket. Messages are written by hand from the tags in `api.proto`.

use std::collections::HashMap;
use std::convert::Infallible;
use std::path::Path;
use std::sync::{Arc, Mutex};

use futures_util::stream::{self, StreamExt};
use http_body_util::StreamBody;
use hyper::body::{Bytes, Frame};
use hyper::service::service_fn;
use hyper::{HeaderMap, Response};
use hyper_util::rt::{TokioExecutor, TokioIo};
use prost::encoding::encode_varint;
use serde_json::json;
use tokio::net::UnixListener;

use super::Saboteur;
use super::web::Body;

type Replies = HashMap<&'static str, Option<Vec<u8>>>;

#[derive(Clone, Default)]
pub struct Cri {
    /// By method. One that is absent is unimplemented, and `None` hangs.
    pub replies: Arc<Mutex<Replies>>,
    pub saboteur: Saboteur,
}

fn number(tag: u64, value: u64) -> Vec<u8> {
    let mut field = Vec::new();
    encode_varint(tag << 3, &mut field);
    encode_varint(value, &mut field);
    field
}

fn bytes(tag: u64, value: impl AsRef<[u8]>) -> Vec<u8> {
    let mut field = Vec::new();
    encode_varint(tag << 3 | 2, &mut field);
    encode_varint(value.as_ref().len() as u64, &mut field);
    [&field, value.as_ref()].concat()
}

fn message(tag: u64, fields: &[Vec<u8>]) -> Vec<u8> {
    bytes(tag, fields.concat())
}

fn framed(message: &[u8]) -> Vec<u8> {
    [&[0][..], &(message.len() as u32).to_be_bytes(), message].concat()
}

impl Cri {
    pub fn start(socket: &Path) -> Cri {
        let (listener, cri) = (UnixListener::bind(socket).unwrap(), Cri::default());
        cri.reply("Version", [bytes(2, "containerd"), bytes(3, "v1.7.9")].concat());
        cri.use_systemd_cgroup(true);
        cri.reply("ListImages", message(1, &[bytes(2, "registry.k8s.io/pause:3.10")]));
        let server = cri.clone();
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let (stream, server) = (server.saboteur.before(stream, b""), server.clone());
                let service = service_fn(move |request| server.clone().respond(request.uri().path().to_owned()));
                tokio::spawn(
                    hyper::server::conn::http2::Builder::new(TokioExecutor::new())
                        .serve_connection(TokioIo::new(stream), service),
                );
            }
        });
        cri
    }

    fn reply(&self, method: &'static str, reply: Vec<u8>) {
        self.replies.lock().unwrap().insert(method, Some(reply));
    }

    pub fn keep_images_in(&self, directory: &str) {
        self.reply("ImageFsInfo", message(1, &[message(2, &[bytes(1, directory)])]));
    }

    pub fn use_systemd_cgroup(&self, on: bool) {
        let runc = json!({"runtimeType": "io.containerd.runc.v2", "options": {"SystemdCgroup": on}});
        let config = json!({"containerd": {"defaultRuntimeName": "runc", "runtimes": {"runc": runc}}, "registry": {"password": "s3cret-registry"}});
        let ready = message(1, &[message(1, &[bytes(1, "RuntimeReady"), number(2, 1)])]);
        self.reply("Status", [ready, message(2, &[bytes(1, "config"), bytes(2, config.to_string())])].concat());
    }

    /// Runs one container in each static pod. With an exit code, all have ended.
    pub fn run_static_pods(&self, names: &[&str], exit_code: Option<u64>) {
        let state = if exit_code.is_some() { 2 } else { 1 };
        let sandbox = |name: &&str| {
            let metadata = message(2, &[bytes(1, format!("{name}-n1")), bytes(2, name), bytes(3, "kube-system")]);
            message(
                1,
                &[bytes(1, name), metadata, message(6, &[bytes(1, "kubernetes.io/config.source"), bytes(2, "file")])],
            )
        };
        let container = |name: &&str| {
            message(
                1,
                &[bytes(1, format!("id{name}")), bytes(2, name), message(3, &[bytes(1, name)]), number(6, state)],
            )
        };
        self.reply("ListPodSandbox", names.iter().flat_map(sandbox).collect());
        self.reply("ListContainers", names.iter().flat_map(container).collect());
        let status =
            [number(3, state), number(5, 1), number(7, exit_code.unwrap_or(0)), bytes(15, "/var/log/pods/0.log")];
        self.reply("ContainerStatus", message(1, &status));
    }

    /// Lists only the pod `kube-system/agent-n1`, whose uid is `uid` and whose container `agent` has crashed.
    ///
    /// `info` is the runtime's own account of that container.
    pub fn crash_agent(&self, source: &str, mounts: &[String], info: &serde_json::Value, said: &str) {
        let metadata = message(2, &[bytes(1, "agent-n1"), bytes(2, "uid"), bytes(3, "kube-system")]);
        let source = message(6, &[bytes(1, "kubernetes.io/config.source"), bytes(2, source)]);
        self.reply("ListPodSandbox", message(1, &[bytes(1, "box"), metadata, source]));
        let container = [bytes(1, "c0ffee"), bytes(2, "box"), message(3, &[bytes(1, "agent")]), number(6, 2)];
        self.reply("ListContainers", message(1, &container));
        let started = number(5, jiff::Timestamp::now().as_nanosecond() as u64);
        let mounts = mounts.iter().flat_map(|path| message(14, &[bytes(2, path)])).collect();
        let status = [number(3, 2), started, number(7, 1), bytes(11, said), mounts, bytes(15, "/var/log/pods/0.log")];
        let info = message(2, &[bytes(1, "info"), bytes(2, info.to_string())]);
        self.reply("ContainerStatus", [message(1, &status), info].concat());
    }

    /// Adds running pods of the containers `app` and `sidecar`, with labels and annotations of the usual size.
    pub fn add_pods(&self, uids: &[String]) {
        let pairs = |tag| {
            (0..8)
                .flat_map(|index| message(tag, &[bytes(1, format!("example.org/key-{index}")), bytes(2, [b'v'; 40])]))
                .collect()
        };
        let mut replies = self.replies.lock().unwrap();
        let mut extend = |method, entry| replies.get_mut(method).unwrap().as_mut().unwrap().extend(entry);
        for uid in uids {
            let metadata = message(2, &[bytes(1, format!("app-{uid}")), bytes(2, uid), bytes(3, "default")]);
            extend("ListPodSandbox", message(1, &[bytes(1, uid), metadata, pairs(5), pairs(6)]));
            for name in ["app", "sidecar"] {
                let identity =
                    [bytes(1, format!("{name}{uid}")), bytes(2, uid), message(3, &[bytes(1, name)])].concat();
                extend("ListContainers", message(1, &[identity, number(6, 1), pairs(8), pairs(9)]));
            }
        }
    }

    /// Lists one ready sandbox with an address, and its running container.
    pub fn run_pod(&self, name: &str) {
        let metadata = message(2, &[bytes(1, name), bytes(2, "uid"), bytes(3, "kube-system")]);
        let mut replies = self.replies.lock().unwrap();
        let mut extend = |method, entry| replies.get_mut(method).unwrap().as_mut().unwrap().extend(entry);
        extend("ListPodSandbox", message(1, &[bytes(1, name), metadata]));
        extend(
            "ListContainers",
            message(1, &[bytes(1, "id"), bytes(2, name), message(3, &[bytes(1, "canary")]), number(6, 1)]),
        );
        replies.insert("PodSandboxStatus", Some(message(1, &[message(5, &[bytes(1, "10.1.0.2")])])));
    }

    async fn respond(self, path: String) -> Result<Response<Body>, Infallible> {
        let reply = self.replies.lock().unwrap().get(path.rsplit('/').next().unwrap()).cloned();
        let (data, status) = match reply {
            None => (Vec::new(), 12),
            Some(None) => std::future::pending().await,
            Some(Some(reply)) => (framed(&reply), 0),
        };
        let trailers = HeaderMap::from_iter([("grpc-status".parse().unwrap(), status.into())]);
        let frames = if self.saboteur.is_endless() {
            // Sound messages, of which there is always one more.
            let filler = Bytes::from(framed(&bytes(99, [0; 65536])));
            stream::repeat_with(move || Ok(Frame::data(filler.clone()))).boxed()
        } else {
            stream::iter([Ok(Frame::data(data.into())), Ok(Frame::trailers(trailers))]).boxed()
        };
        Ok(Response::builder().header("content-type", "application/grpc").body(StreamBody::new(frames)).unwrap())
    }
}
