//! `nodeready config`: each effective value, as TOML that can be read back.

use std::time::Duration;

use tokio::time::timeout;

use crate::base::text::{is_unsafe, one_line};
use crate::check::CHECKS;
use crate::config::{Config, Setting, Value, ValueType, conditions, custom, keys};
use crate::console::{complain, print};
use crate::facts::{ErrorKind, Facts};
use crate::monitor::Monitor;
use crate::probe::Mode;

const DETECTION_LIMIT: Duration = Duration::from_secs(20);

pub async fn show(config: &Config) -> Result<(), String> {
    let monitor = Monitor::start(config, Mode::Detect)?;
    let mut snapshots = monitor.subscribe();
    let detect = async { while monitor.facts().layout.last.is_none() && snapshots.changed().await.is_ok() {} };
    if timeout(DETECTION_LIMIT, detect).await.is_err() {
        complain("this host's files could not be read in time, so detected values are left out");
    }
    let facts = monitor.facts();
    if let Some(layout) = facts.layout.known() {
        let of_kubelet = layout.kubelet.on_disk.problem.iter().filter(|error| error.kind == ErrorKind::Invalid);
        for error in of_kubelet.chain(layout.unparsed.values()) {
            complain(&format!("{}, so its settings are unknown", error.detail));
        }
    }
    print(&effective(config, &facts))
}

pub fn effective(config: &Config, facts: &Facts) -> String {
    let detected = facts.layout.known().map(|layout| layout.settings.clone()).unwrap_or_default();
    let default = |value: Value| Setting { value, origin: "default".to_owned() };
    let keys = keys::ALL.iter().map(|&(name, kind)| {
        let setting = config.settings().get(name).or(detected.get(name)).cloned();
        line(name, setting.or_else(|| Config::default_of(name, kind).map(default)))
    });
    let checks = CHECKS.iter().map(|check| {
        let name = format!("checks.{}", check.id);
        line(&name, config.settings().get(&name).cloned().or_else(|| Some(default(Value::Text("on".to_owned())))))
    });
    let config = config.clone().without_secrets();
    let entry = |table: &str, fields: &[(&str, ValueType)], name: &str| {
        let set =
            fields.iter().filter_map(|(field, _)| Some(line(field, Some(config.field(table, name, field)?.clone()))));
        format!("\n[[{table}]]\n{}", set.collect::<String>())
    };
    let custom = config.custom_checks().iter().map(|check| entry(custom::TABLE, custom::FIELDS, &check.name));
    let reasons = config.settings().iter().filter_map(|(key, setting)| {
        let name = key.strip_prefix("checks.").filter(|name| name.contains('/'))?;
        Some(line(&format!("checks.{}", Value::Text(name.to_owned())), Some(setting.clone())))
    });
    let conditions = config.conditions().into_iter().map(|it| entry(conditions::TABLE, conditions::FIELDS, &it.name));
    keys.chain(checks).chain(reasons).chain(custom).chain(conditions).collect()
}

fn line(name: &str, setting: Option<Setting>) -> String {
    let Some(Setting { value, origin }) = setting else { return format!("# {name} is neither set nor detected\n") };
    format!("{:72}  # {}\n", format!("{name} = {value}").replace(is_unsafe, " "), one_line(&origin))
}
