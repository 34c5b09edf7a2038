fn main() -> std::process::ExitCode {
    nodeready::run_plugin()
}
