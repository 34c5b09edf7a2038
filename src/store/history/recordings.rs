//! The recordings of failures. A cause that comes back pushes out only its own.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::io::{Read, Write};
use std::time::Duration;

use flate2::read::GzDecoder;
use flate2::{Compression, GzBuilder};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::base::text::{file_name, join};
use crate::config::custom::ID_PREFIX;
use crate::facts::{ErrorKind, ProbeError, if_present};
use crate::host::{HostFs, Job};
use crate::render::Document;
use crate::store::files::{make_directory, remove_drafts, replace, trusted};

/// How many go into a bundle.
pub const RECORDING_COUNT: usize = 8;
pub const RECORDING_LIMIT: usize = 2 << 20;
/// A cause that comes back within this time is not recorded again.
pub const RECORDING_SPACING: Duration = Duration::from_secs(600);
const DIRECTORY: &str = "failures";
const ENDING: &str = ".json.gz";
const TIME_FORMAT: &str = "%Y%m%dT%H%M%SZ";
const PACKED_LIMIT: usize = 512 << 10;
const KEPT_COUNT: usize = 64;
const KEPT_BYTES: usize = 4 << 20;
/// A cause that has stayed away for this long begins a new incident.
const QUIET: Duration = Duration::from_secs(86_400);

pub fn recording_name(time: Timestamp, check: &str) -> String {
    format!("{}-{check}", time.strftime(TIME_FORMAT))
}

/// The time and the check. A file with any other name is the user's, and is never removed.
pub fn parse_recording_name(name: &str) -> Option<(Timestamp, &str)> {
    let (time, check) = name.split_once('-')?;
    let time = jiff::tz::Offset::UTC.to_timestamp(jiff::civil::DateTime::strptime(TIME_FORMAT, time).ok()?).ok()?;
    let is_custom = check.strip_prefix(ID_PREFIX).is_some_and(|own| crate::config::ValueType::Label.accepts_word(own));
    (is_custom || crate::check::by_id(check).is_some()).then_some((time, check))
}

pub fn recording_path(directory: &str, name: &str) -> String {
    join(&join(directory, DIRECTORY), &format!("{name}{ENDING}"))
}

struct Stored {
    name: String,
    time: Timestamp,
    /// As `CHECK/REASON`. They are the comment in the gzip header, so that no recording has to be unpacked.
    causes: Vec<String>,
    size: usize,
}

impl Stored {
    fn read(fs: &HostFs, directory: &str, name: &str) -> Option<Stored> {
        let ((time, check), path) = (parse_recording_name(name)?, recording_path(directory, name));
        let bytes = fs.bytes(&path).unwrap_or_default();
        let comment = GzDecoder::new(&bytes[..]).header().and_then(|header| header.comment().map(<[u8]>::to_vec));
        let causes = String::from_utf8_lossy(comment.as_deref().unwrap_or(check.as_bytes())).into_owned();
        let causes = causes.split(' ').map(String::from).collect();
        Some(Stored { name: name.to_owned(), time, causes, size: bytes.len() })
    }
}

/// The names of the user's files, and our own recordings from the oldest on.
fn list(fs: &HostFs, directory: &str) -> Result<(Vec<String>, Vec<Stored>), ProbeError> {
    let (mut users, mut own) = (Vec::new(), Vec::new());
    for path in if_present(fs.list(&join(directory, DIRECTORY)))?.unwrap_or_default() {
        let Some(name) = file_name(&path).strip_suffix(ENDING) else { continue };
        match Stored::read(fs, directory, name) {
            Some(stored) => own.push(stored),
            None => users.push(name.to_owned()),
        }
    }
    Ok((users, own))
}

/// Those most worth keeping come last.
pub fn names(fs: &HostFs, directory: &str) -> Result<Vec<String>, ProbeError> {
    let (mut names, mut own) = list(fs, directory)?;
    names.extend(std::iter::from_fn(|| take_least_worth(&mut own)).map(|it| it.name));
    names.extend(own.pop().map(|it| it.name));
    Ok(names)
}

/// A repeat goes before the onset of an incident. Then the cause that has the most loses the one that came soonest
/// after another, or else its oldest. Never the last of the list.
fn take_least_worth(all: &mut Vec<Stored>) -> Option<Stored> {
    let (mut counts, mut previous) = (HashMap::<_, usize>::new(), HashMap::new());
    all.iter().for_each(|it| *counts.entry(it.causes.first()).or_default() += 1);
    let worth = all.iter().take(all.len().saturating_sub(1)).enumerate().map(|(index, it)| {
        let cause = it.causes.first();
        let quiet = previous.insert(cause, it.time).map_or(QUIET, |earlier| apart(earlier, it.time).min(QUIET));
        (quiet == QUIET, Reverse(counts[&cause]), quiet, index)
    });
    let (.., index) = worth.min()?;
    Some(all.remove(index))
}

fn apart(one: Timestamp, other: Timestamp) -> Duration {
    one.duration_since(other).unsigned_abs()
}

#[derive(Clone, Serialize, Deserialize)]
pub struct SaveRecording {
    pub directory: String,
    pub name: String,
    /// Those that are new, as `CHECK/REASON`, with spaces between.
    pub causes: String,
    /// It has yet to pass the rules for secrets, which takes too long for the daemon's one thread.
    pub json: String,
}

impl SaveRecording {
    /// An earlier run of the daemon may have recorded them all just now.
    fn is_repeat(&self, stored: &[Stored]) -> bool {
        let Some((now, _)) = parse_recording_name(&self.name) else { return false };
        let recent = || stored.iter().filter(|it| apart(it.time, now) < RECORDING_SPACING).flat_map(|it| &it.causes);
        self.causes.split(' ').all(|cause| recent().any(|it| it == cause))
    }

    fn pack(&self) -> std::io::Result<Vec<u8>> {
        let mut packer = GzBuilder::new().comment(self.causes.as_str()).write(Vec::new(), Compression::fast());
        packer.write_all(Document::json_line(serde_json::from_str(&self.json)?).as_bytes())?;
        packer.finish()
    }
}

impl Job for SaveRecording {
    const NAME: &'static str = "save-recording";
    type Output = ();

    fn run(self, fs: &HostFs) -> Result<(), ProbeError> {
        let path = recording_path(&self.directory, &self.name);
        let failed = |error: std::io::Error| ProbeError::io(&path, &error);
        make_directory(fs, &self.directory)?;
        let directory = make_directory(fs, &join(&self.directory, DIRECTORY))?;
        remove_drafts(&directory, |name| name.strip_suffix(ENDING).and_then(parse_recording_name).is_some());
        let (_, mut stored) = list(fs, &self.directory)?;
        if self.is_repeat(&stored) {
            return Ok(());
        }
        let packed = self.pack().map_err(failed)?;
        if packed.len() > PACKED_LIMIT {
            return Err(ProbeError::new(ErrorKind::Invalid, "the recording is too large to keep"));
        }
        replace(fs, &path, &packed, 0o600)?;
        // As the last, the new one stays even if the clock was set back.
        stored.retain(|it| it.name != self.name);
        stored.extend(Stored::read(fs, &self.directory, &self.name));
        while (stored.len() > KEPT_COUNT || stored.iter().map(|it| it.size).sum::<usize>() > KEPT_BYTES)
            && let Some(old) = take_least_worth(&mut stored)
        {
            std::fs::remove_file(directory.join(old.name + ENDING)).map_err(failed)?;
        }
        Ok(())
    }
}

/// By its path.
#[derive(Serialize, Deserialize)]
pub struct ReadRecording(pub String);

impl Job for ReadRecording {
    const NAME: &'static str = "read-recording";
    type Output = String;

    fn run(self, fs: &HostFs) -> Result<String, ProbeError> {
        let mut text = String::new();
        let packed = trusted(fs, &self.0)?.bytes(fs)?;
        let read = GzDecoder::new(&packed[..]).take(2 * RECORDING_LIMIT as u64).read_to_string(&mut text);
        read.map(|_| text).map_err(|error| ProbeError::io(&self.0, &error))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::fixture::Fixture;

    const YEAR: i64 = 525_600;

    fn save(host: &Fixture, minute: i64, causes: &str) -> String {
        let time = Timestamp::from_second(1_800_000_000 + minute * 60).unwrap();
        let name = recording_name(time, causes.split('/').next().unwrap());
        let job =
            SaveRecording { directory: "/s".into(), name: name.clone(), causes: causes.into(), json: "{}".into() };
        job.run(&host.fs).map(|()| name).unwrap()
    }

    #[test]
    fn hundreds_of_flaps_leave_other_causes_their_own_onset_and_the_newest() {
        let host = Fixture::with(&[]);
        let mut wanted = vec![
            save(&host, 0, "kubelet.unit/Stopped"),
            save(&host, YEAR, "host.swap/SwapOn"),
            save(&host, YEAR + 1, "kubelet.unit/Stopped"),
            save(&host, YEAR + 2, "kubelet.unit/UnknownFlag"),
        ];
        for flap in 1..=100 {
            save(&host, YEAR + 11 * flap + 1, &format!("custom.flag-{}/Failed", flap % 32));
            let newest = save(&host, YEAR + 11 * flap + 2, "kubelet.unit/Stopped");
            wanted.extend((flap == 100).then_some(newest));
        }
        let kept = names(&host.fs, "/s").unwrap();
        assert!(kept.len() == KEPT_COUNT && wanted.iter().all(|name| kept.contains(name)), "{kept:?}");
    }

    #[test]
    fn only_a_new_cause_is_recorded_within_ten_minutes() {
        let host = Fixture::with(&[]);
        let (swap, both) = ("host.swap/SwapOn", "host.swap/SwapOn kubelet.unit/Stopped");
        let saved = [(0, swap), (1, swap), (2, both), (3, "kubelet.unit/Stopped"), (13, swap)]
            .map(|(minute, causes)| host.fs.exists(&recording_path("/s", &save(&host, minute, causes))));
        assert_eq!(saved, [true, false, true, false, true]);
    }

    #[test]
    fn the_users_files_stay_and_take_no_place() {
        let users =
            ["2026-ticket-KEEP.json.gz", "20200101T000000Z-host.swap-keep.json.gz", "keep.json.gz", "notes.tmp"];
        let paths = users.map(|name| format!("/s/failures/{name}"));
        let draft = "/s/failures/20200101T000000Z-host.swap.json.gz.0badcafe.tmp";
        let host = Fixture::with(&paths.iter().map(|it| (it.as_str(), "")).chain([(draft, "")]).collect::<Vec<_>>());
        (0..100).for_each(|day| drop(save(&host, day * 1440, "host.swap/SwapOn")));
        assert!(paths.iter().all(|path| host.fs.exists(path)) && !host.fs.exists(draft));
        assert_eq!(host.fs.list("/s/failures").unwrap().len(), KEPT_COUNT + users.len());
    }
}
