//! Durations and times as people type them, in each flag, query and config key.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::fake::{Directory, Node};

#[test]
fn days_are_read_everywhere_and_a_number_alone_only_in_a_file() {
    let node = Node::healthy();
    node.host.configure(
        "[[condition]]\ntype = 'NeedsRestart'\nremedies = ['restart']\nafter = '1d'\n\
         [[condition]]\ntype = 'NeedsReboot'\nremedies = ['reboot']\nafter = '300'\n\
         [[check]]\nname = 'mine'\nlog = 'kernel'\npattern = 'oops'\nuntil = '1 week'\nseverity = 'warn'",
    );
    let config = node.host.run(&["config"]);
    assert_eq!(config.code, 0, "{}", config.err);
    node.host.configure("");
    let daemon = node.host.serve_until_ready();
    assert_eq!([daemon.get("/ready?wait=1d").code, daemon.get("/ready?wait=1mo").code], [200, 400]);
    assert_eq!(["1d", "0", "300", "1mo"].map(|time| node.host.run(&["wait", "--timeout", time]).code), [0, 0, 0, 2]);

    let maintain = |time| node.host.run(&["maintenance", "--for", time, "--reason", "a", "-o", "json"]);
    let until = serde_json::from_str::<Value>(&maintain("1w").out).unwrap()["maintenance"]["until"].clone();
    assert_eq!(until.as_str().unwrap().parse::<Timestamp>().unwrap().duration_since(Timestamp::now()).as_hours(), 167);
    for time in ["2", "03:00:00"] {
        assert!(maintain(time).code == 2 && maintain(time).err.contains("is ambiguous"), "{time}");
    }
}

#[test]
fn since_is_read_in_utc_whatever_the_hosts_zone() {
    let host = Directory::bare();
    let start = |hours: i64| json!({"format": 1, "run": hours, "time": Timestamp::now() - SignedDuration::from_hours(hours), "started": 9});
    host.write("/var/lib/nodeready/history.jsonl", &format!("{}\n{}\n{}\n", start(100), start(3), start(0)));
    let history = |since: &str| {
        let mut command = crate::program::command(&["history", "--since", since, "--config", &host.config]);
        crate::program::finish(command.env("TZ", "JST-9"))
    };
    let an_hour_ago = (Timestamp::now() - SignedDuration::from_hours(1)).strftime("%a %F %R").to_string();
    for (since, count) in [("1w", 3), ("1d", 2), ("yesterday", 2), ("2 hours ago", 1), (&an_hour_ago, 1)] {
        assert_eq!(history(since).out.matches("started").count(), count, "{since}");
    }
    for since in ["20270102", "01/02/2027"] {
        assert!(history(since).code == 2 && history(since).err.contains("is ambiguous"), "{since}");
    }

    let daemon = host.serve();
    let code = |since| daemon.get(&format!("/v1/history?since={since}")).code;
    assert_eq!(["2h", "yesterday+03:00", "2026-01-31T09:00:00+01:00", "2026-01-31+09:00"].map(code), [200; 4]);
    assert_eq!(code("1/2"), 400);
}
