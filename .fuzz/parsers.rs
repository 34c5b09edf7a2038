//! `NODEREADY_FUZZ` is `text`, `sample` or `recording`. CONTRIBUTING.md has the command.
#![no_main]

use nodeready::fuzz;

/// The first directory among libFuzzer's arguments is its corpus.
fn seed() {
    let corpus = std::env::args().skip(1).map(std::path::PathBuf::from).find(|path| path.is_dir());
    for (corpus, seed) in corpus.iter().flat_map(|corpus| fuzz::seeds().map(move |seed| (corpus, seed))) {
        std::fs::write(corpus.join(format!("sample-{}", seed[0])), seed).expect("a seed");
    }
}

libfuzzer_sys::fuzz_target!(init: seed(), |bytes: &[u8]| match std::env::var("NODEREADY_FUZZ").as_deref() {
    Ok("sample") => _ = fuzz::sample(bytes, tempfile::tempdir().expect("a directory").path()),
    Ok("recording") => fuzz::recording(bytes),
    _ => fuzz::text(bytes),
});
