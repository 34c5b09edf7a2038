#[cfg(target_os = "linux")]
fn main() -> std::process::ExitCode {
    nodeready::run()
}

#[cfg(not(target_os = "linux"))]
fn main() -> std::process::ExitCode {
    eprintln!("nodeready runs on a Linux node. From here, run: kubectl nodeready");
    2.into()
}
