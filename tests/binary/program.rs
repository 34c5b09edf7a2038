//! Runs nodeready, once or as a daemon.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::Value;

pub struct Outcome {
    pub code: i32,
    pub out: String,
    pub err: String,
}

pub fn command(arguments: &[&str]) -> Command {
    // The benchmarks name the packaged binary.
    let mut command =
        Command::new(std::env::var("NODEREADY_PROGRAM").unwrap_or(env!("CARGO_BIN_EXE_nodeready").into()));
    command.args(arguments).env_clear().current_dir(env!("CARGO_MANIFEST_DIR")).stdin(Stdio::null());
    command
}

pub fn finish(command: &mut Command) -> Outcome {
    let output = command.output().unwrap();
    let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Outcome { code: output.status.code().unwrap(), out, err }
}

pub fn run(arguments: &[&str]) -> Outcome {
    finish(&mut command(arguments))
}

impl Outcome {
    pub fn report(&self) -> Report {
        Report(serde_json::from_str(&self.out).unwrap_or_else(|_| panic!("no report: {}{}", self.out, self.err)))
    }

    #[track_caller]
    pub fn is_one_error(&self, words: &str) {
        assert_eq!((self.code, self.err.lines().count()), (2, 1), "{}", self.err);
        assert!(self.err.contains(words), "{}", self.err);
    }
}

pub struct Report(pub Value);

impl Report {
    pub fn checks(&self) -> &[Value] {
        self.0["checks"].as_array().unwrap()
    }

    pub fn check(&self, id: &str) -> &Value {
        self.checks().iter().find(|check| check["id"] == id).unwrap()
    }

    /// Each check that fails, warns or is unknown, as `ID STATUS REASON`.
    pub fn troubles(&self) -> String {
        let troubled = self
            .checks()
            .iter()
            .filter(|check| ["fail", "warn", "unknown"].iter().any(|status| check["status"] == *status));
        let line = |check: &Value| ["id", "status", "reason"].map(|field| check[field].as_str().unwrap()).join(" ");
        troubled.map(line).collect::<Vec<_>>().join(", ")
    }

    #[track_caller]
    pub fn says(&self, troubles: &str, words: &str) {
        assert_eq!(self.troubles(), troubles, "{}", self.0);
        assert!(self.0.to_string().contains(words), "no {words:?} in {}", self.0);
    }
}

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(40);
    while !holds() {
        assert!(Instant::now() < deadline, "never: {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

pub struct Daemon {
    pub process: Child,
    pub address: String,
    pub log: Arc<Mutex<String>>,
}

pub struct Answer {
    pub code: u16,
    pub head: String,
    pub body: String,
}

impl Daemon {
    pub fn start(config: &str, notify: Option<&Path>) -> Daemon {
        Daemon::of(command(&["serve", "--config", config]).envs(notify.map(|path| ("NOTIFY_SOCKET", path))))
    }

    pub fn of(serve: &mut Command) -> Daemon {
        // As the unit would start it.
        let of_unit = include_str!("../../systemd/nodeready.service")
            .lines()
            .filter_map(|line| line.strip_prefix("Environment="));
        serve.envs(of_unit.flat_map(|line| line.split(' ')).filter_map(|pair| pair.split_once('=')));
        let mut process = serve.stderr(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(process.stderr.take().unwrap()).lines().map_while(Result::ok);
        let address = lines.find_map(|line| Some(line.split_once("listening on ")?.1.to_owned())).unwrap();
        let log = Arc::new(Mutex::new(String::new()));
        let written = log.clone();
        std::thread::spawn(move || lines.for_each(|line| *written.lock().unwrap() += &(line + "\n")));
        Daemon { process, address, log }
    }

    /// The daemon's and its helper's.
    pub fn pids(&self) -> Vec<String> {
        let own = self.process.id().to_string();
        let parent = |entry: &std::fs::DirEntry| {
            let stat = std::fs::read_to_string(entry.path().join("stat")).ok()?;
            Some(stat.rsplit_once(") ")?.1.split(' ').nth(1)?.to_owned())
        };
        let children =
            std::fs::read_dir("/proc").unwrap().flatten().filter(|entry| parent(entry).as_ref() == Some(&own));
        [own.clone()].into_iter().chain(children.map(|entry| entry.file_name().into_string().unwrap())).collect()
    }

    /// The sum over both processes of a figure in one of their files in `/proc`.
    pub fn figure(&self, file: &str, name: &str) -> usize {
        let of = |pid: &String| {
            let table = std::fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap();
            table
                .lines()
                .find_map(|line| line.strip_prefix(name)?.split_whitespace().next()?.parse::<usize>().ok())
                .unwrap()
        };
        self.pids().iter().map(of).sum()
    }

    /// In KiB. Stacks are left out: they are bounded, and how many of them have been used depends on the machine's load.
    pub fn heap(&self) -> usize {
        use procfs::process::{MMPermissions, MMapPath, Process};
        let of = |pid: &String| {
            let maps = Process::new(pid.parse().unwrap()).unwrap().smaps().unwrap().0;
            let heaps = maps.windows(2).filter(|pair| {
                let is_guarded = pair[0].address.1 == pair[1].address.0 && pair[0].perms == MMPermissions::PRIVATE;
                pair[1].pathname == MMapPath::Heap || (pair[1].pathname == MMapPath::Anonymous && !is_guarded)
            });
            heaps.map(|pair| pair[1].extension.map["Anonymous"] as usize >> 10).sum::<usize>()
        };
        self.pids().iter().map(of).sum()
    }

    pub fn descriptors(&self) -> usize {
        self.pids().iter().map(|pid| std::fs::read_dir(format!("/proc/{pid}/fd")).unwrap().count()).sum()
    }

    pub fn has_logged(&self, words: &str) -> bool {
        self.log.lock().unwrap().contains(words)
    }

    pub fn reload(&self) {
        nix::sys::signal::kill(nix::unistd::Pid::from_raw(self.process.id() as i32), nix::sys::signal::SIGHUP).unwrap();
    }

    pub fn stop(&mut self) {
        nix::sys::signal::kill(nix::unistd::Pid::from_raw(self.process.id() as i32), nix::sys::signal::SIGTERM)
            .unwrap();
        assert!(self.process.wait().unwrap().success());
    }

    pub fn request(&self, method: &str, path: &str, headers: &str) -> Answer {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        let request = format!("{method} {path} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n{headers}\r\n");
        stream.write_all(request.as_bytes()).unwrap();
        let mut reply = String::new();
        stream.read_to_string(&mut reply).unwrap();
        let (head, body) = reply.split_once("\r\n\r\n").unwrap();
        Answer { code: head[9..12].parse().unwrap(), head: head.to_owned(), body: body.to_owned() }
    }

    /// The lines of a stream, after its head.
    pub fn stream(&self, path: &str, headers: &str) -> impl Iterator<Item = String> + use<> {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        stream.write_all(format!("GET {path} HTTP/1.1\r\nHost: localhost\r\n{headers}\r\n").as_bytes()).unwrap();
        let mut stream = BufReader::new(stream);
        let head: Vec<_> = stream.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
        assert!(head.contains(&"transfer-encoding: chunked".to_owned()), "{head:?}");
        let chunks = std::iter::from_fn(move || {
            let mut size = String::new();
            stream.read_line(&mut size).unwrap();
            let size = usize::from_str_radix(size.trim(), 16).expect("the stream was cut");
            let mut chunk = vec![0; size + 2];
            stream.read_exact(&mut chunk).unwrap();
            (size > 0).then(|| String::from_utf8(chunk).unwrap())
        });
        chunks.fuse().flat_map(|chunk| chunk.lines().filter(|it| !it.is_empty()).map(String::from).collect::<Vec<_>>())
    }

    pub fn get(&self, path: &str) -> Answer {
        self.request("GET", path, "")
    }

    pub fn report(&self, query: &str) -> Report {
        Report(serde_json::from_str(&self.get(&format!("/v1/report{query}")).body).unwrap())
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

/// It ends with the test.
pub struct Running(pub Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// One of the programs that `tests/tools` unpacks.
pub fn tool(name: &str, arguments: &[&str]) -> Command {
    let mut command = Command::new(Path::new(env!("CARGO_MANIFEST_DIR")).join("target/tools/bin").join(name));
    command.args(arguments).current_dir(env!("CARGO_MANIFEST_DIR")).stdin(Stdio::null());
    command
}

pub fn on_a_terminal(arguments: &[&str], environment: &[(&str, &str)]) -> String {
    let terminal =
        nix::pty::openpty(&nix::pty::Winsize { ws_row: 24, ws_col: 80, ws_xpixel: 0, ws_ypixel: 0 }, None).unwrap();
    let mut program = command(arguments);
    program.env("TERM", "xterm").envs(environment.iter().copied());
    let mut child = program.stdout(terminal.slave.try_clone().unwrap()).stderr(terminal.slave).spawn().unwrap();
    drop(program);
    let mut shown = Vec::new();
    // A terminal ends with an error, and not with an empty read.
    let _ = std::fs::File::from(terminal.master).read_to_end(&mut shown);
    child.wait().unwrap();
    String::from_utf8(shown).unwrap()
}
