//! Reads the file that `check --from` names.

use std::path::Path;

use super::bundle;
use crate::base::text::one_line;
use crate::host::read_regular_file;
use crate::report::Recording;

const SIZE_LIMIT: u64 = 16 << 20;
/// A bundle holds logs too.
const BUNDLE_LIMIT: u64 = 32 << 20;

/// Reads a recording, or the one in a bundle.
pub fn load(path: &Path) -> Result<Recording, String> {
    read(path).map_err(|why| format!("{}: {}", path.display(), one_line(&why)))
}

fn read(path: &Path) -> Result<Recording, String> {
    let mut bytes = read_regular_file(path, SIZE_LIMIT).map_err(|error| error.to_string())?;
    if bundle::is_bundle(&bytes) {
        bytes = bundle::recording_in(&bytes, BUNDLE_LIMIT)
            .map_err(|error| format!("not a bundle, or a damaged one: {error}"))?;
    }
    Recording::parse(&bytes)
}
