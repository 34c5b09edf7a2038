//! `NODEREADY_FUZZ` is `text`, `files` or `recording`. docs/architecture.md has the command.
#![no_main]

use nodeready::fuzz;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| match std::env::var("NODEREADY_FUZZ").as_deref() {
    Ok("files") => _ = fuzz::files(bytes, tempfile::tempdir().expect("a directory").path()),
    Ok("recording") => fuzz::recording(bytes),
    _ => fuzz::text(bytes),
});
