//! Why a kubelet exits. A rule needs its exit message to say so; otherwise it is only quoted.

use crate::base::text::{list, mentions, quoted_list, shell_word};
use crate::check::advice::{move_aside, restart};
use crate::check::container::unknown_flag;
use crate::check::{Finding, FixStep, Parts, Reason, View, exit_words};
use crate::facts::slots;

const RUNTIME_WORDS: &[&str] =
    &["cri v1", "runtime service", "runtimeservice", "container runtime", "runtime endpoint", ".sock"];

pub const REASONS: &[Reason] =
    &[Reason::UnknownFlag, Reason::StateFileInvalid, Reason::KernelSettings, Reason::PortInUse, Reason::ConfigInvalid];

type Rule = fn(&View<'_>, &str) -> Option<Finding>;
const RULES: &[Rule] = &[bad_flag, bad_state_file, bad_kernel_settings, taken_port, bad_provider, bad_config];

pub fn explain(view: &View<'_>, finding: Finding) -> Finding {
    let unit = &view.layout.kubelet.unit;
    let Some(words) = view.exit_message(unit).filter(|words| words.fatal) else {
        let unread = view.last_error(&slots::JOURNAL).map(|error| format!("its log was not read: {}", error.detail));
        return finding
            .evidence(unread.as_deref().unwrap_or("its log has no fatal line"))
            .suspects(Parts::RUNTIME.and(Parts::CGROUPS).and(Parts::HOST));
    };
    if let Some(known) = RULES.iter().find_map(|rule| rule(view, &words.line)) {
        let evidence = [known.evidence, finding.evidence].concat();
        return Finding { evidence, quotes: finding.quotes, onset: finding.onset, ..known }
            .run(format!("systemctl daemon-reload && {}", restart(unit)));
    }
    let says = |phrases: &[&str]| mentions(&words.line, phrases);
    finding
        .evidence("nodeready knows no fix for its last fatal log line")
        .suspects_if(says(RUNTIME_WORDS), Parts::RUNTIME)
        .suspects_if(says(&["cgroup"]), Parts::CGROUPS)
        .suspects_if(says(&["swap"]), Parts::SWAP)
        .suspects_if(says(&["bootstrap", "certificate"]), Parts::KUBELET_IDENTITY.and(Parts::CLOCK))
        .suspects(exit_words::suspects(&words.line))
}

fn exits(view: &View<'_>, reason: Reason, why: &str) -> Finding {
    Finding::fail(reason, format!("{} exits because {why}", view.layout.kubelet.unit))
}

fn bad_flag(view: &View<'_>, line: &str) -> Option<Finding> {
    let (kubelet, flag) = (&view.layout.kubelet, unknown_flag(line)?);
    let place = view.advice().kubelet_flags.or(kubelet.flag_files.get(flag).map(|file| shell_word(file)));
    let place = place.unwrap_or_else(|| format!("the unit {} or its drop-ins", shell_word(&kubelet.unit)));
    Some(
        exits(view, Reason::UnknownFlag, &format!("the kubelet has no flag --{flag}"))
            .fix(format!("Remove --{flag} from {place}")),
    )
}

fn bad_state_file(view: &View<'_>, line: &str) -> Option<Finding> {
    let kinds = ["cpu_manager", "memory_manager", "dra_manager", "allocated_pods", "actuated_pods"];
    let name = kinds
        .map(|kind| format!("{kind}_state"))
        .into_iter()
        .find(|name| line.contains(name) && line.contains("checkpoint"))?;
    let file = crate::base::text::join(&view.layout.kubelet.root_directory, &name);
    let finding = exits(
        view,
        Reason::StateFileInvalid,
        &format!("its state file {file} is damaged, or was written under another policy"),
    );
    Some(finding.fix(FixStep::destructive(
        "If pods have pinned CPUs, memory or devices, drain the node first. Move the file aside",
        "the kubelet forgets what it gave to each pod",
        move_aside(&shell_word(&file), &shell_word(&format!("{file}.old"))),
    )))
}

fn bad_kernel_settings(view: &View<'_>, line: &str) -> Option<Finding> {
    let wanted = |complaint: &str| {
        let (key, rest) = complaint.split_once(", expected value: ")?;
        let value: i64 = rest.split(',').next()?.parse().ok()?;
        key.chars()
            .all(|c| c.is_ascii_alphanumeric() || "/_".contains(c))
            .then(|| format!("{}={value}", key.replace('/', ".")))
    };
    let mut settings: Vec<String> = line.split("invalid kernel flag: ").skip(1).filter_map(wanted).collect();
    settings.sort();
    (!settings.is_empty()).then(|| {
        exits(view, Reason::KernelSettings, &format!("protectKernelDefaults requires {}", list(&settings)))
            .run(format!("sysctl -w {}", settings.join(" ")))
            .fix("To keep them after a reboot, put the same settings in a file in /etc/sysctl.d")
    })
}

fn taken_port(view: &View<'_>, line: &str) -> Option<Finding> {
    let port: u16 = line.split_once(": bind: address already in use")?.0.rsplit(':').next()?.parse().ok()?;
    let holders = view.last(&slots::RESOURCES).into_iter().flat_map(|resources| &resources.port_holders);
    let holder = holders
        .filter(|(held, _)| *held == port)
        .map(|(_, user)| format!("{} (pid {}) listens there", user.name, user.pid));
    let finding =
        exits(view, Reason::PortInUse, &format!("another program holds its port {port}")).evidence_from(holder.take(1));
    Some(finding.fix_with("Stop the program that holds the port", format!("ss -ltnp sport = :{port}")))
}

fn bad_provider(view: &View<'_>, line: &str) -> Option<Finding> {
    mentions(line, &["failed to register cri auth plugins"]).then(|| {
        exits(view, Reason::ConfigInvalid, "it cannot load a credential provider for images")
            .fix("Put each program that --image-credential-provider-config names into the directory of --image-credential-provider-bin-dir")
    })
}

fn bad_config(view: &View<'_>, line: &str) -> Option<Finding> {
    let on_disk = &view.layout.kubelet.on_disk;
    let phrases = [
        "kubelet config file",
        "kubelet configuration",
        "kubelet dropin",
        "unrecognized feature gate",
        "invalid configuration",
    ];
    (mentions(line, &phrases) && !on_disk.files.is_empty() && !mentions(line, &["kubeconfig", "cgroup v1"])).then(
        || {
            exits(view, Reason::ConfigInvalid, "it rejects its configuration")
                .evidence_from(on_disk.problem.iter().map(|error| &error.detail))
                .fix(format!("Fix what its last log line names, in {} or in its flags", quoted_list(&on_disk.files)))
        },
    )
}
