//! The one way to the cluster. It runs kubectl, so that every kind of login works.

use std::io::{self, BufReader, Read};
use std::process::{Command, Stdio};

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::console::Failure;
use crate::fleet::Node;
use crate::render::ErrorCode;

/// Of a list of Nodes, which is read as it comes.
const REPLY_LIMIT: u64 = 1 << 30;

pub struct Kubectl {
    /// Those that choose the cluster and the user.
    pub flags: Vec<String>,
}

/// A verb and a resource, as `kubectl auth can-i` takes them.
#[derive(Clone, Copy)]
pub struct Right<'a> {
    verb: &'static str,
    resource: &'static str,
    /// More of that command's arguments.
    flag: Option<(&'static str, &'a str)>,
    name: Option<&'a str>,
}

impl<'a> Right<'a> {
    pub const LIST_NODES: Right<'static> = Right { verb: "list", resource: "nodes", flag: None, name: None };

    pub fn to_node(verb: &'static str, node: &'a str) -> Right<'a> {
        Right { verb, resource: "nodes", flag: None, name: Some(node) }
    }

    pub fn to_proxy(node: &'a str) -> Right<'a> {
        Right { flag: Some(("--subresource", "proxy")), ..Right::to_node("get", node) }
    }

    pub fn to_pod(namespace: &'a str, name: &'a str) -> Right<'a> {
        Right { verb: "get", resource: "pods", flag: Some(("--namespace", namespace)), name: Some(name) }
    }
}

impl std::fmt::Display for Right<'_> {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{} {}", self.verb, self.resource)?;
        match self.flag {
            Some(("--subresource", name)) => write!(out, "/{name}"),
            Some((_, namespace)) => write!(out, " in {namespace}"),
            None => Ok(()),
        }
    }
}

impl Kubectl {
    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new("kubectl");
        // A later flag wins.
        command.arg("--request-timeout=2m").args(&self.flags).args(arguments).stdout(Stdio::piped());
        command
    }

    /// kubectl keeps the terminal, for a login's prompt and for its own errors.
    fn run<T>(
        &self,
        arguments: &[&str],
        right: Right<'_>,
        read: impl FnOnce(&mut dyn Read) -> io::Result<T>,
    ) -> Result<T, Failure> {
        let cannot_run =
            |error| Failure(ErrorCode::BadRequest, format!("cannot run kubectl, which has to be on the PATH: {error}"));
        let mut child = self.command(arguments).spawn().map_err(cannot_run)?;
        let mut output = child.stdout.take().ok_or_else(|| cannot_run(io::ErrorKind::BrokenPipe.into()))?;
        let value = read(&mut output);
        drop(output);
        match (child.wait().map_err(cannot_run)?.success(), value) {
            (true, Ok(value)) => Ok(value),
            (false, _) if self.is_denied(right) => {
                Err(Failure(ErrorCode::Forbidden, format!("this needs the right to {right}, which you do not have")))
            }
            (_, Err(error)) if error.kind() != io::ErrorKind::UnexpectedEof => {
                Err(Failure(ErrorCode::CannotProbe, format!("cannot read what kubectl has printed: {error}")))
            }
            _ => Err(Failure(ErrorCode::CannotProbe, format!("kubectl could not {right}"))),
        }
    }

    /// What it prints, for a call that may fail without a word.
    fn quietly(&self, arguments: &[&str]) -> Option<(bool, String)> {
        let output = self.command(arguments).stderr(Stdio::null()).output().ok()?;
        Some((output.status.success(), String::from_utf8_lossy(&output.stdout).trim().to_owned()))
    }

    fn is_denied(&self, Right { verb, resource, flag, name }: Right<'_>) -> bool {
        let object = name.map_or(resource.to_owned(), |name| format!("{resource}/{name}"));
        let arguments = ["auth", "can-i", verb, &object]
            .into_iter()
            .chain(flag.into_iter().flat_map(|(flag, value)| [flag, value]));
        self.quietly(&arguments.collect::<Vec<_>>()).is_some_and(|(_, answer)| answer.starts_with("no"))
    }

    /// `None` where the cluster is too old to tell.
    pub fn user(&self) -> Option<String> {
        let (has_worked, name) = self.quietly(&["auth", "whoami", "--output=jsonpath={.status.userInfo.username}"])?;
        has_worked.then_some(name)
    }

    /// `None` if there is no such object.
    pub fn get<T: DeserializeOwned>(&self, right: Right<'_>) -> Result<Option<T>, Failure> {
        let mut arguments =
            vec!["get", right.resource, right.name.unwrap_or_default(), "--ignore-not-found", "--output=json"];
        arguments.extend(right.flag.into_iter().flat_map(|(flag, value)| [flag, value]));
        self.run(&arguments, right, |output| {
            Ok(serde_json::Deserializer::from_reader(BufReader::new(output.take(REPLY_LIMIT)))
                .into_iter()
                .next()
                .transpose()?)
        })
    }

    /// In one request, which kubectl passes on without reading it.
    pub fn list_nodes(&self, selector: Option<&str>) -> Result<Vec<Node>, Failure> {
        #[derive(Deserialize)]
        struct List {
            items: Vec<Node>,
        }
        let query = form_urlencoded::Serializer::new(String::new())
            .extend_pairs(selector.map(|it| ("labelSelector", it)))
            .finish();
        self.run(&["get", &format!("--raw=/api/v1/nodes?{query}")], Right::LIST_NODES, |output| {
            Ok(serde_json::from_reader::<_, List>(BufReader::with_capacity(1 << 16, output.take(REPLY_LIMIT)))?.items)
        })
    }

    /// A file below the node's `/var/log`, from its kubelet.
    pub fn node_file(&self, node: &str, path: &str, limit: u64) -> Result<Vec<u8>, Failure> {
        self.run(&["get", &format!("--raw=/api/v1/nodes/{node}/proxy/logs/{path}")], Right::to_proxy(node), |output| {
            let mut bytes = Vec::new();
            match output.take(limit + 1).read_to_end(&mut bytes)? as u64 {
                size if size > limit => Err(io::Error::other(format!("it is larger than {} MiB", limit >> 20))),
                _ => Ok(bytes),
            }
        })
    }

    /// A `null` removes one.
    pub fn annotate(&self, node: &str, annotations: &Value) -> Result<(), Failure> {
        let patch = format!("--patch={}", serde_json::json!({"metadata": {"annotations": annotations}}));
        let arguments = ["patch", "nodes", node, "--type=merge", "--field-manager=kubectl-nodeready", &patch];
        self.run(&arguments, Right::to_node("patch", node), |output| io::copy(output, &mut io::sink()).map(drop))
    }

    /// For a call that has an answer without it, and so must not be waited for long.
    pub fn impatient(&self) -> Kubectl {
        Kubectl { flags: [&self.flags[..], &["--request-timeout=10s".to_owned()]].concat() }
    }
}
