//! A fix does no harm that it does not name, also where it is pasted on a host that has changed since.

use std::path::Path;
use std::process::Command;

use super::{World, value};
use crate::check::FixStep;
use crate::facts::host::Swap;
use crate::report::Report;

/// The words of commands that remove, move or stop something.
const DESTRUCTIVE: &[&str] = &["rm", "mv", "delete", "del", "stop", "drain", "umount", "compact", "defrag", "flush"];

#[track_caller]
pub fn harm_is_named(report: &Report) {
    for entry in &report.checks {
        for (index, command) in entry.fix.iter().enumerate().filter(|(_, line)| entry.commands.contains(line)) {
            let words: Vec<&str> = command.split(' ').collect();
            let is_marked = index > 0 && entry.fix[index - 1].contains(" (caution: ");
            assert!(is_marked || !words.iter().any(|word| DESTRUCTIVE.contains(word)), "{command}");
            let keeps_target = ["mv -n ", "$(mktemp -d", "--backup=numbered"].iter().any(|it| command.contains(it));
            assert!(keeps_target || !words.contains(&"mv"), "{command}");
            assert!(!command.contains(" > /etc/"), "{command}");
        }
    }
}

#[test]
fn a_step_carries_its_marks() {
    let marks = |step: FixStep| {
        let shown = step.shown();
        (shown.alternative, shown.destructive, shown.other_host)
    };
    assert_eq!(marks(FixStep::with("Order more memory", "true")), (false, false, false));
    assert_eq!(marks("Or keep swap".into()), (true, false, false));
    assert_eq!(marks(FixStep::destructive("Or, if it hangs, end it", "it is gone", "true")), (true, true, false));
    assert_eq!(marks(FixStep::on_other_host("On a control-plane node, run", "true")), (false, false, true));
}

fn paste(command: &str) {
    assert!(Command::new("sh").args(["-c", command]).status().unwrap().success(), "{command}");
}

fn command_with(report: &Report, words: &str) -> Option<String> {
    report.checks.iter().flat_map(|entry| &entry.commands).find(|it| it.contains(words)).map(ToString::to_string)
}

#[test]
fn the_swap_line_is_found_wherever_it_has_moved() {
    let others = "UUID=1 /var ext4 defaults 0 2\n/swapXimg none swap sw 0 0\n/swap.img /mnt ext4 loop 0 0\n";
    for (device, line, after) in [
        ("/swap.img", "/swap.img none swap sw 0 0", "#/swap.img none swap sw 0 0"),
        ("/a b", " /a\\040b\tnone\tswap\tsw", "# /a\\040b\tnone\tswap\tsw"),
        ("/dev/sda2", "LABEL=\"s[1]\" none swap sw,pri=1 0 0", "LABEL=\"s[1]\" none swap sw,pri=1,noauto 0 0"),
        ("/dev/sda2", "/dev/sda2 swap swap", "/dev/sda2 swap swap noauto"),
        ("/x", "/x/d;s/'$/ none swap sw", "#/x/d;s/'$/ none swap sw"),
    ] {
        let mut world = World::healthy();
        let swap = Swap { device: device.into(), fstab: Some((1, line.into())), unit: None };
        value(&mut world.facts.resources).swaps.push(swap);
        let fstab = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&fstab, format!("{others}{line}\n")).unwrap();
        paste(&command_with(&world.report(), "sed").unwrap().replace("/etc/fstab", fstab.path().to_str().unwrap()));
        assert_eq!(std::fs::read_to_string(&fstab).unwrap(), format!("{others}{after}\n"));
    }
}

fn command_for_new_store(directory: &str) -> Option<String> {
    let mut world = World::healthy();
    world.layout().runtime.data_directory = directory.into();
    value(&mut world.facts.lost_layers).of_sandbox.push("/layer".into());
    command_with(&world.report(), "mv ")
}

#[test]
fn the_runtimes_directory_stays_in_place_and_loses_nothing() {
    let store = tempfile::tempdir().unwrap();
    let command = command_for_new_store(store.path().to_str().unwrap()).unwrap();
    for round in ["first", "second"] {
        std::fs::write(store.path().join("meta.db"), round).unwrap();
        paste(command.split_once(" && ").unwrap().1);
    }
    let read = |aside: &Path| std::fs::read_to_string(aside.join("meta.db")).unwrap();
    let mut kept: Vec<String> = store.path().read_dir().unwrap().map(|it| read(&it.unwrap().path())).collect();
    kept.sort();
    assert_eq!(kept, ["first", "second"]);
    for unknown in ["", "/", "//", "/var/..", "data"] {
        assert_eq!(command_for_new_store(unknown), None, "{unknown}");
    }
}

#[test]
fn a_line_is_appended_whole_to_a_file_with_no_last_newline() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "a = 1").unwrap();
    paste(&crate::check::advice::append_line("b = 1", file.path().to_str().unwrap()));
    assert_eq!(std::fs::read_to_string(&file).unwrap(), "a = 1\nb = 1\n");
}
