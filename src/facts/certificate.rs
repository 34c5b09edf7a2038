//! The dates of the certificates in use.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::ProbeError;
use super::layout::CertificateUse;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Certificate {
    pub usage: CertificateUse,
    /// The file that holds it, which a kubeconfig may only name.
    pub file: String,
    pub dates: Result<Dates, ProbeError>,
}

/// What a server of this host shows to its clients.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Served {
    pub url: String,
    pub dates: Dates,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dates {
    pub from: Timestamp,
    pub until: Timestamp,
}
