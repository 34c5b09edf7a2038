//! What counts for one of the operator's conditions, and whether anything ever could.

use super::silences::{Silenced, is_name_of};
use crate::base::text::{nearest, one_line};
use crate::base::{Redacted, Remedy};
use crate::check::{CHECKS, Finding, Reason, Scope, Status, custom};
use crate::config::conditions::{ConditionRule, TABLE};
use crate::config::custom::ID_PREFIX;
use crate::config::{Config, Severity};

/// A finding that is neither blocked nor silenced. A check may have several, and its entry has the reason of only one.
#[derive(Clone, Debug, PartialEq)]
pub struct Problem {
    pub check: String,
    pub reason: Reason,
    pub remedy: Remedy,
    pub summary: Redacted,
    status: Status,
    scope: Scope,
}

impl Problem {
    pub(super) fn of(check: &str, finding: &Finding, silences: &[Silenced]) -> Option<Problem> {
        let Finding { status, scope, .. } = *finding;
        let reason =
            finding.reason.filter(|_| status > Status::Pass && !Silenced::is_silenced(silences, check, finding))?;
        Some(Problem {
            check: check.to_owned(),
            reason,
            remedy: finding.remedy()?,
            summary: finding.summary.clone(),
            status,
            scope,
        })
    }

    pub fn counts_for(&self, rule: &ConditionRule) -> bool {
        self.counts_with(self.remedy, rule)
    }

    /// The same, for one that has outlasted a reboot.
    pub fn escalates_to(&self, rule: &ConditionRule) -> bool {
        self.remedy.after_reboot().is_some_and(|remedy| self.counts_with(remedy, rule))
    }

    fn is_called(&self, name: &str) -> bool {
        is_name_of(name, &self.check, Some(self.reason.name()))
    }

    fn counts_with(&self, remedy: Remedy, rule: &ConditionRule) -> bool {
        let is_named = rule.checks.iter().any(|name| self.is_called(name));
        // Most faults of the kernel and the hardware only warn, since pods still start.
        let warning_counts =
            rule.covers_warnings.unwrap_or(is_named || matches!(remedy, Remedy::Reboot | Remedy::Replace));
        // A check that is lowered to a warning may not have been probed at all.
        let is_unprobed = self.status != Status::Fail && Reason::OF_UNKNOWN.contains(&self.reason);
        (is_named || rule.names_remedy(remedy))
            && (self.status != Status::Warn || warning_counts)
            && (self.scope == Scope::Host || rule.covers_cluster)
            && (!is_unprobed || rule.covers_unknown)
    }
}

/// Refuses a condition that no fault could raise. It needs the whole config, since any file may define or turn off a check.
pub fn verify_conditions(config: &Config) -> Result<(), String> {
    config.conditions().iter().try_for_each(|rule| verify(config, rule))
}

fn verify(config: &Config, rule: &ConditionRule) -> Result<(), String> {
    let origin = |field| config.field(TABLE, &rule.name, field).map_or("", |setting| &setting.origin);
    let all = possible_problems(config);
    let is_unknown = |name: &&String| name.starts_with(ID_PREFIX) && !all.iter().any(|it| it.is_called(name));
    let (key, named) = if rule.passed.is_empty() { ("checks", &rule.checks) } else { ("passed", &rule.passed) };
    if let Some(wrong) = named.iter().find(is_unknown) {
        let own = all.iter().filter(|it| it.check.starts_with(ID_PREFIX));
        let names: Vec<String> =
            own.flat_map(|it| [it.check.clone(), format!("{}/{}", it.check, it.reason.name())]).collect();
        let hint = nearest(wrong, names.iter().map(String::as_str))
            .map_or("the config has no [[check]]".to_owned(), |right| format!("the nearest is `{right}`"));
        return Err(format!("{}: no check or reason is called `{}`; {hint}", origin(key), one_line(wrong)));
    }
    if let Some(off) =
        rule.passed.iter().find(|id| all.iter().all(|it| it.check != **id || it.status == Status::Skipped))
    {
        return Err(format!("{}: the condition `{}` can never be True, since {off} is off", origin(key), rule.name));
    }
    let can_fire = |rule: &ConditionRule| all.iter().any(|it| it.status != Status::Skipped && can_count(it, rule));
    let why = if can_fire(rule) || !rule.passed.is_empty() {
        return Ok(());
    } else if can_fire(&ConditionRule { covers_warnings: Some(true), ..rule.clone() }) {
        "all that it covers only warns. Set `warnings = true`"
    } else if can_fire(&ConditionRule { covers_warnings: Some(true), covers_cluster: true, ..rule.clone() }) {
        "all that it covers has the scope cluster. Set `cluster = true`"
    } else if all.iter().any(|it| it.status == Status::Skipped && it.counts_for(rule)) {
        "all that it covers is turned off. Turn one of those checks on, or remove the condition"
    } else {
        "no check that is on finds what it covers"
    };
    Err(format!("{}: the condition `{}` can never fire, since {why}", origin("type"), rule.name))
}

fn can_count(problem: &Problem, rule: &ConditionRule) -> bool {
    problem.counts_for(rule) || problem.escalates_to(rule)
}

/// Each reason of each check, at its worst. One that is turned off is `Skipped`.
fn possible_problems(config: &Config) -> Vec<Problem> {
    let problem = |check: &str, reason: Reason, severity, worst: Status| Problem {
        check: check.to_owned(),
        reason,
        remedy: reason.remedy(),
        summary: Redacted::default(),
        status: match severity {
            Severity::Off => Status::Skipped,
            Severity::Warn => Status::Warn,
            Severity::Fail if worst == Status::Warn => Status::Fail,
            Severity::On | Severity::Fail => worst,
        },
        scope: if Reason::OF_CLUSTER.contains(&reason) { Scope::Cluster } else { Scope::Host },
    };
    let unknown = || Reason::OF_UNKNOWN.iter().map(|&reason| (reason, Status::Unknown));
    let mut all = Vec::new();
    for check in CHECKS {
        let worst = if check.importance.only_warns() { Status::Warn } else { Status::Fail };
        let severity = |reason: Reason| match config.severity(check.id) {
            Severity::Off => Severity::Off,
            _ => config.severity_of_reason(check.id, reason.name()),
        };
        let reasons = check.reasons.iter().map(|&reason| (reason, worst)).chain(unknown());
        all.extend(reasons.map(|(reason, worst)| problem(check.id, reason, severity(reason), worst)));
    }
    for check in config.custom_checks() {
        let reasons =
            custom::reasons_of(&check.subject).into_iter().map(|reason| (reason, Status::Fail)).chain(unknown());
        all.extend(reasons.map(|(reason, worst)| Problem {
            remedy: reason.remedy_or(check.remedy),
            ..problem(&check.id(), reason, check.severity, worst)
        }));
    }
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The condition comes first, and the other file after it.
    fn verified(fields: &str, other_file: &str) -> Result<(), String> {
        let mut config = Config::default();
        for (file, text) in [("a.toml", &*format!("[[condition]]\ntype='A'\n{fields}")), ("b.toml", other_file)] {
            crate::config::merge(&mut config, file, text, &crate::check::names())?;
        }
        verify_conditions(&config)
    }

    const FLAG: &str = "[[check]]\nname='flag'\nfile='/ok'";
    const LOG: &str = "[[check]]\nname='nfs'\nlog='kernel'\npattern='nfs'";

    #[test]
    fn a_condition_that_can_never_fire_is_refused_with_its_line_and_the_cause() {
        for (fields, other_file, error) in [
            (
                "checks=['custom.flg']",
                FLAG,
                "a.toml:3: no check or reason is called `custom.flg`; the nearest is `custom.flag`",
            ),
            ("checks=['host.swap', 'custom.flag']", "", "the config has no [[check]]"),
            ("checks=['custom.flag/LogMatched']", FLAG, "no check or reason is called `custom.flag/LogMatched`"),
            (
                "checks=['kernel.tasks']\nwarnings=false",
                "",
                "a.toml:2: the condition `A` can never fire, since all that it covers only warns",
            ),
            ("checks=['custom.nfs']\nwarnings=false", LOG, "only warns"),
            ("checks=['host.swap']\nwarnings=false", "checks.host.swap='warn'", "only warns"),
            ("checks=['node.api/ApiUnreachable']", "", "Set `cluster = true`"),
            ("checks=['host.swap']", "checks.host.swap='off'", "turned off"),
            ("passed=['host.swap']", "checks.host.swap='off'", "a.toml:3: the condition `A` can never be True"),
            ("passed=['custom.flg']", FLAG, "a.toml:3: no check or reason is called `custom.flg`"),
            ("passed=['host.swap']\nafter='1m'", "", "no other key"),
            ("passed=['kernel.gpu/GpuFailed']", "", "only checks' ids"),
            ("checks=['kernel.gpu/GpuFailed']", "checks.'kernel.gpu/GpuFailed'='off'", "turned off"),
            ("checks=['custom.flag']", &format!("{FLAG}\nseverity='off'"), "turned off"),
        ] {
            let said = verified(fields, other_file).unwrap_err();
            assert!(said.contains(error), "{fields}: {said}");
        }
    }

    #[test]
    fn one_that_can_is_accepted() {
        for (fields, other_file) in [
            ("checks=['kernel.tasks']", ""),
            ("passed=['network.cni', 'custom.flag']", FLAG),
            ("checks=['custom.nfs/LogMatched']", LOG),
            ("checks=['custom.a/Stopped']", "[[check]]\nname='a'\nunit='a.service'"),
            ("checks=['host.swap', 'kernel.oops']", "checks.host.swap='off'"),
            ("checks=['node.api/ApiUnreachable']\ncluster=true", ""),
            ("remedies=['replace']\nwarnings=false", ""),
        ] {
            assert_eq!(verified(fields, other_file), Ok(()), "{fields}");
        }
    }
}
