//! What `kubectl nodeready` and a daemon say to each other, in annotations of the Node.
//!
//! The plugin adds a request. The daemon replaces it with an empty answer, carries it out, and fills that in.
//! The plugin removes the answer. What only root may see goes into a file that the kubelet serves.

mod answer;

use std::time::Duration;

use clap::Parser;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use self::answer::{Answer, Body, FILE_LIMIT};
use crate::base::clock::{date, span};
use crate::base::text::one_line;
use crate::console::{HistoryOptions, Period, Question, Since, Terms};
use crate::facts::cluster::pod_named;

const FORMAT: u32 = 1;
/// A request that is older, such as one from a backup of the Node, is not carried out.
pub const LIFETIME: Duration = Duration::from_secs(300);
/// The plugin asks again for a longer one, so that a wait that nobody follows ends.
pub const LONGEST_WAIT: Duration = Duration::from_secs(3600);
/// Below `/var/log`, which the kubelet serves as `/logs`.
pub const FILE_DIRECTORY: &str = "nodeready";

#[derive(Serialize, Deserialize)]
pub struct Request {
    format: u32,
    time: Timestamp,
    /// As the asker says it. Only the API server's audit log proves it.
    pub by: Option<String>,
    /// A command line of `nodeready`.
    pub arguments: Vec<String>,
}

/// All that a request may ask for. None names a file or a program.
#[derive(Parser)]
#[command(no_binary_name = true, disable_help_subcommand = true)]
pub enum Command {
    Status,
    Pods {
        #[arg(value_parser = pod_named)]
        pod: String,
    },
    History(HistoryOptions),
    Wait {
        #[command(flatten)]
        question: Question,
        #[command(flatten)]
        terms: Terms,
    },
    Silence {
        check: Option<String>,
        #[command(flatten)]
        period: Period,
    },
    Maintenance(Period),
    Inspect(Since),
    Profile,
}

impl Request {
    pub fn new(arguments: Vec<String>, by: Option<String>) -> Request {
        Request { format: FORMAT, time: Timestamp::now(), by, arguments }
    }

    /// `now` is by the API server's clock.
    pub fn parse(text: &str, now: Timestamp) -> Result<(Request, Command), String> {
        let advice = format!("This node has nodeready {}: use the plugin of that version", env!("CARGO_PKG_VERSION"));
        let request = serde_json::from_str(text).ok().filter(|request: &Request| request.format == FORMAT);
        let request = request.ok_or_else(|| format!("the request is not understood. {advice}"))?;
        if now.duration_since(request.time).unsigned_abs() > LIFETIME {
            let (asked, now, limit) = (date(request.time), date(now), span(LIFETIME));
            return Err(format!("the request is dated {asked}, over {limit} from the cluster's {now}. Set your clock"));
        }
        let command = Command::try_parse_from(&request.arguments)
            .map_err(|error| format!("{}. {advice}", one_line(error.to_string().lines().next().unwrap_or_default())))?;
        match &command {
            Command::Wait { terms, .. } if terms.timeout.is_zero() || terms.timeout > LONGEST_WAIT => {
                Err(format!("one wait on a node lasts {} at most", span(LONGEST_WAIT)))
            }
            Command::Wait { terms: Terms { baseline: Some(_), .. }, .. } => Err("a request names no file".to_owned()),
            _ => Ok((request, command)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(line: &str, age: i64) -> Option<String> {
        let request = Request::new(line.split(' ').map(String::from).collect(), None);
        let now = request.time + jiff::SignedDuration::from_secs(age);
        Request::parse(&serde_json::to_string(&request).unwrap(), now).err()
    }

    #[test]
    fn only_a_fresh_request_for_a_listed_command_is_taken() {
        for line in ["status", "pods a/b", "history --since=2h", "wait --canary", "silence a --end", "inspect"] {
            assert_eq!(refusal(line, 299), None, "{line}");
        }
        for line in
            ["gate add kubelet", "inspect /etc/passwd", "history --config=/tmp/a", "serve", "wait --listen=1.2.3.4:5"]
        {
            assert!(refusal(line, 0).unwrap().contains("use the plugin of that version"), "{line}");
        }
        assert!(refusal("wait --baseline=/etc/shadow", 0).unwrap().contains("names no file"));
        assert!(refusal("wait --timeout=0", 0).unwrap().contains("at most"));
        assert!([301, -301].iter().all(|age| refusal("status", *age).unwrap().contains("Set your clock")));
    }
}
