fn main() -> std::process::ExitCode {
    nodeready::run()
}
