//! Turns a unit's D-Bus properties into facts. One that is absent or retyped reads as empty.

use std::collections::HashMap;

use jiff::Timestamp;
use zbus::zvariant::{OwnedValue, Value};

use crate::base::clock::Tick;
use crate::facts::unit::{Command, GATE_DROP_IN, Unit};

pub struct Properties(pub HashMap<String, OwnedValue>);

impl Properties {
    /// What differs between any two states that matter.
    pub fn state(&self) -> [String; 3] {
        [self.text("ActiveState"), self.text("SubState"), self.invocation()]
    }

    pub fn unit(&self) -> Unit {
        let started_wall = i64::try_from(self.plain::<u64>("ExecMainStartTimestamp")).ok().filter(|&micros| micros > 0);
        let exec_start = self.items("ExecStart").first().map_or(&[][..], parts);
        let environment_files = self.items("EnvironmentFiles").iter().filter_map(|entry| parts(entry).first());
        Unit {
            load_state: self.text("LoadState"),
            active_state: self.text("ActiveState"),
            sub_state: self.text("SubState"),
            file_state: self.text("UnitFileState"),
            result: self.text("Result"),
            invocation: self.invocation(),
            main_pid: self.plain("MainPID"),
            restarts: self.plain("NRestarts"),
            exit_status: self.plain("ExecMainStatus"),
            exit_kind: self.plain("ExecMainCode"),
            started: Tick(self.plain("ExecMainStartTimestampMonotonic")),
            started_wall: started_wall.and_then(|micros| Timestamp::from_microsecond(micros).ok()),
            changed: Tick(self.plain("StateChangeTimestampMonotonic")),
            condition_failed: self.plain::<u64>("ConditionTimestampMonotonic") > 0
                && !self.plain::<bool>("ConditionResult"),
            needs_reload: self.plain("NeedDaemonReload"),
            pulled_in: ["WantedBy", "RequiredBy", "BoundBy", "TriggeredBy"]
                .iter()
                .any(|name| !self.items(name).is_empty()),
            gated: texts(self.items("DropInPaths")).iter().any(|path| path.ends_with(GATE_DROP_IN)),
            command: Command {
                argv: texts(exec_start.get(1).map_or(&[][..], parts)),
                environment: texts(self.items("Environment")),
                environment_files: texts(environment_files),
            },
        }
    }

    /// `unit` as a signal leaves it, if that tells of a stop that was asked for. A crash has no job, and the signal lacks its result.
    pub fn stop_of(&self, unit: Unit) -> Option<Unit> {
        let [active_state, sub_state, _] = self.state();
        let changed = Tick(self.plain("StateChangeTimestampMonotonic"));
        (active_state == "deactivating" && self.job().is_some()).then_some(Unit {
            active_state,
            sub_state,
            changed,
            ..unit
        })
    }

    pub fn cgroup_delegated_to(&self, pid: u32) -> Option<String> {
        let ours = self.plain::<bool>("Delegate") && self.plain::<u32>("MainPID") == pid;
        Some(self.text("ControlGroup")).filter(|cgroup| ours && cgroup.len() > 1)
    }

    /// The object path of the unit's job, if it has one.
    pub fn job(&self) -> Option<String> {
        match self.items("Job") {
            [Value::U32(1..), Value::ObjectPath(path)] => Some(path.to_string()),
            _ => None,
        }
    }

    fn plain<T: Default + for<'a> TryFrom<&'a OwnedValue>>(&self, name: &str) -> T {
        self.0.get(name).and_then(|value| T::try_from(value).ok()).unwrap_or_default()
    }

    pub fn text(&self, name: &str) -> String {
        texts(self.0.get(name).map(|value| &**value)).pop().unwrap_or_default()
    }

    fn items(&self, name: &str) -> &[Value<'static>] {
        self.0.get(name).map_or(&[], |value| parts(value))
    }

    fn invocation(&self) -> String {
        self.items("InvocationID")
            .iter()
            .filter_map(|byte| u8::try_from(byte).ok())
            .map(|byte| format!("{byte:02x}"))
            .collect()
    }
}

fn parts<'a, 'v>(value: &'a Value<'v>) -> &'a [Value<'v>] {
    match value {
        Value::Array(items) => items.inner(),
        Value::Structure(structure) => structure.fields(),
        _ => &[],
    }
}

fn texts<'a, 'v: 'a>(values: impl IntoIterator<Item = &'a Value<'v>>) -> Vec<String> {
    values
        .into_iter()
        .filter_map(|value| if let Value::Str(text) = value { Some(text.to_string()) } else { None })
        .collect()
}

#[cfg(test)]
mod tests {
    use zbus::zvariant::ObjectPath;

    use super::*;

    #[test]
    fn a_signal_stands_for_a_stop_that_has_a_job_and_for_no_crash() {
        let after = |state: &str, job: u32| {
            let job = Value::from((job, ObjectPath::try_from("/job").unwrap()));
            let told = [("ActiveState", Value::from(state)), ("Job", job)];
            let told = Properties(told.map(|(name, value)| (name.to_owned(), value.try_into().unwrap())).into());
            told.stop_of(Unit { main_pid: 7, ..Unit::default() }).map(|unit| (unit.active_state, unit.main_pid))
        };
        assert_eq!(after("deactivating", 12), Some(("deactivating".to_owned(), 7)));
        assert_eq!([after("deactivating", 0), after("activating", 12), after("failed", 12)], [None, None, None]);
    }
}
