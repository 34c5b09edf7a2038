//! A JSON object that names its format, and the boot in which it was written.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::files::replace;
use crate::facts::ProbeError;
use crate::host::HostFs;

const FORMAT: u64 = 1;

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    format: u64,
    boot: Option<String>,
    #[serde(flatten)]
    fields: T,
}

pub enum Content<T> {
    OfThisBoot(T),
    OfEarlierBoot(T),
    OfNewerRelease,
    Damaged,
}

pub fn boot_id() -> String {
    std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default().trim().to_owned()
}

pub fn parse<T: DeserializeOwned>(bytes: &[u8]) -> Content<T> {
    match (serde_json::from_slice::<Versioned<()>>(bytes), serde_json::from_slice(bytes)) {
        (Ok(head), _) if head.format > FORMAT => Content::OfNewerRelease,
        (Ok(Versioned { format: FORMAT, boot: Some(boot), .. }), Ok(fields)) if boot == boot_id() => {
            Content::OfThisBoot(fields)
        }
        (Ok(Versioned { format: FORMAT, boot: Some(_), .. }), Ok(fields)) => Content::OfEarlierBoot(fields),
        _ => Content::Damaged,
    }
}

pub fn write(fs: &HostFs, path: &str, fields: impl Serialize, mode: u32) -> Result<(), ProbeError> {
    let bytes = serde_json::to_vec(&Versioned { format: FORMAT, boot: Some(boot_id()), fields });
    replace(fs, path, &bytes.map_err(|error| ProbeError::io(path, &error.into()))?, mode)
}
