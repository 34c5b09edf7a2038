//! Finds the process that holds most of something. It reads every process, so it runs only on a troubled host.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr};

use procfs::FromRead;
use procfs::process::Stat;

use crate::base::text::file_name;
use crate::facts::host::{Quota, User};
use crate::host::HostFs;

const LISTENING: &str = "0A";

pub struct Census<'a> {
    fs: &'a HostFs,
    processes: OnceCell<Vec<Stat>>,
}

pub fn user(process: &Stat, amount: u64) -> User {
    User { name: crate::base::text::bounded(&process.comm), pid: process.pid, amount }
}

fn biggest(users: impl Iterator<Item = User>) -> Option<User> {
    users.filter(|user| user.amount > 0).max_by_key(|user| user.amount)
}

impl<'a> Census<'a> {
    pub fn new(fs: &'a HostFs) -> Census<'a> {
        Census { fs, processes: OnceCell::new() }
    }

    pub fn processes(&self) -> &[Stat] {
        self.processes.get_or_init(|| {
            let directories = self
                .fs
                .list("/proc")
                .unwrap_or_default()
                .into_iter()
                .filter(|path| file_name(path).parse::<u32>().is_ok());
            directories
                .filter_map(|directory| Stat::from_read(&self.fs.bytes(&format!("{directory}/stat")).ok()?[..]).ok())
                .collect()
        })
    }

    pub fn most_memory(&self) -> Option<User> {
        biggest(self.processes().iter().map(|process| user(process, process.rss.saturating_mul(procfs::page_size()))))
    }

    /// A zombie, or a child of the same name, counts against the parent that made it.
    pub fn most_tasks(&self, cgroup: &str) -> Option<User> {
        let is_inside = |process: &&Stat| {
            let table = || self.fs.text(&format!("/proc/{}/cgroup", process.pid)).unwrap_or_default();
            cgroup.is_empty()
                || table()
                    .lines()
                    .filter_map(|line| line.splitn(3, ':').nth(2))
                    .any(|path| std::path::Path::new(path).starts_with(cgroup))
        };
        let inside: HashMap<i32, &Stat> =
            self.processes().iter().filter(is_inside).map(|process| (process.pid, process)).collect();
        let mut tasks: HashMap<i32, u64> = HashMap::new();
        for process in inside.values() {
            let parent = inside.get(&process.ppid).filter(|parent| process.state == 'Z' || parent.comm == process.comm);
            *tasks.entry(parent.unwrap_or(process).pid).or_default() += process.num_threads.unsigned_abs();
        }
        biggest(tasks.into_iter().filter_map(|(pid, count)| Some(user(inside.get(&pid)?, count))))
    }

    /// Each descriptor's number, with what it points to.
    pub fn descriptors(&self, process: &Stat) -> Vec<(String, String)> {
        let entries =
            std::fs::read_dir(self.fs.locate(&format!("/proc/{}/fd", process.pid))).into_iter().flatten().flatten();
        let link = |entry: std::fs::DirEntry| {
            Some((entry.file_name().into_string().ok()?, entry.path().read_link().ok()?.to_str()?.to_owned()))
        };
        entries.filter_map(link).collect()
    }

    /// Among root's processes: the instances and the watches in use, and who has most of each.
    pub fn inotify(&self) -> [Quota; 2] {
        let is_roots = |process: &&Stat| {
            self.fs
                .metadata(&format!("/proc/{}", process.pid))
                .is_ok_and(|meta| std::os::unix::fs::MetadataExt::uid(&meta) == 0)
        };
        let count = |process: &Stat| {
            let instances = self.descriptors(process).into_iter().filter(|(_, target)| target == "anon_inode:inotify");
            let watches: Vec<u64> = instances.map(|(number, _)| self.watches(process.pid, &number)).collect();
            [user(process, watches.len() as u64), user(process, watches.iter().sum())]
        };
        let users: Vec<[User; 2]> = self.processes().iter().filter(is_roots).map(count).collect();
        [0, 1].map(|kind| Quota {
            used: Some(users.iter().map(|pair| pair[kind].amount).sum()),
            biggest: biggest(users.iter().map(|pair| pair[kind].clone())),
            ..Quota::default()
        })
    }

    /// The table has a line for each watch, and may be far larger than any file that we read whole.
    fn watches(&self, pid: i32, descriptor: &str) -> u64 {
        use std::io::{BufRead, BufReader, Read};
        const TABLE_LIMIT: u64 = 256 << 20;
        let Ok(table) = std::fs::File::open(self.fs.locate(&format!("/proc/{pid}/fdinfo/{descriptor}"))) else {
            return 0;
        };
        BufReader::new(table.take(TABLE_LIMIT))
            .lines()
            .map_while(Result::ok)
            .filter(|line| line.starts_with("inotify "))
            .count() as u64
    }

    pub fn port_holders(&self, ports: &[u16]) -> Vec<(u16, User)> {
        self.listeners(|_, port| ports.contains(&port))
    }

    /// Those that a connection to that IPv4 address can reach.
    pub fn listeners_at(&self, address: SocketAddr) -> Vec<User> {
        let IpAddr::V4(own) = address.ip() else { return Vec::new() };
        let own = format!("{:08X}", u32::from_ne_bytes(own.octets()));
        let is_reached = |bound: &str| bound.ends_with(&own) || bound.bytes().all(|digit| digit == b'0');
        self.listeners(|bound, port| port == address.port() && is_reached(bound))
            .into_iter()
            .map(|(_, it)| it)
            .collect()
    }

    /// `is_wanted` gets the address as the kernel's table has it, in hex.
    fn listeners(&self, is_wanted: impl Fn(&str, u16) -> bool) -> Vec<(u16, User)> {
        let tables =
            ["tcp", "tcp6"].map(|name| self.fs.text(&format!("/proc/1/net/{name}")).unwrap_or_default()).concat();
        let listener = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
            [_, local, _, LISTENING, _, _, _, _, _, inode, ..] => {
                let (bound, port) = local.split_once(':')?;
                let port = u16::from_str_radix(port, 16).ok().filter(|port| is_wanted(bound, *port))?;
                Some((format!("socket:[{inode}]"), port))
            }
            _ => None,
        };
        let sockets: HashMap<String, u16> = tables.lines().filter_map(listener).collect();
        let held = |process: &'_ Stat| -> Vec<(u16, User)> {
            self.descriptors(process)
                .iter()
                .filter_map(|(_, target)| Some((*sockets.get(target)?, user(process, 1))))
                .collect()
        };
        if sockets.is_empty() { Vec::new() } else { self.processes().iter().flat_map(held).collect() }
    }
}
