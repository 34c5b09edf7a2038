//! The dates of certificates, as they are on disk and as servers show them.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use serde::{Deserialize, Serialize};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use super::{BACKSTOP, Context, Depth, Probe, ProbeJob, Schedule};
use crate::base::Url;
use crate::facts::certificate::{Certificate, Dates, Served};
use crate::facts::layout::{CertificateUse, Endpoint, Purpose};
use crate::facts::{ErrorKind, Facts, ProbeError, Slot, SlotSet, slot_set, slots};
use crate::host::{HostFs, Job, JobKind};
use crate::net::kubeconfig::{Kubeconfig, Source};
use crate::net::tls::{Credentials, client_config};

const HANDSHAKE_DEADLINE: Duration = Duration::from_secs(4);

fn dates(der: &[u8]) -> Option<Dates> {
    let (_, certificate) = x509_parser::parse_x509_certificate(der).ok()?;
    let validity = certificate.validity();
    let [from, until] = [validity.not_before, validity.not_after]
        .map(|time| Timestamp::from_second(time.timestamp()).unwrap_or(Timestamp::MAX));
    Some(Dates { from, until })
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct ReadCertificates(Vec<CertificateUse>);

impl ProbeJob for ReadCertificates {
    const SLOT: Slot<Vec<Certificate>> = slots::CERTIFICATES;
    const READS: SlotSet = slot_set!(LAYOUT);
    const SCHEDULE: Schedule = Schedule::every(BACKSTOP).when_failing(15);

    fn of(facts: &Facts) -> Option<ReadCertificates> {
        Some(ReadCertificates(facts.layout.known()?.certificates.clone()))
    }
}

impl Job for ReadCertificates {
    const NAME: &'static str = "certificates";
    const IS_WATCHED: bool = true;
    type Output = Vec<Certificate>;

    fn run(self, fs: &HostFs) -> Result<Vec<Certificate>, ProbeError> {
        Ok(self.0.into_iter().filter_map(|usage| read(fs, usage)).collect())
    }
}

/// `None` for a kubeconfig that uses no certificate.
fn read(fs: &HostFs, usage: CertificateUse) -> Option<Certificate> {
    let source = match usage.in_kubeconfig.then(|| Kubeconfig::read(fs, &usage.path)) {
        None => Source::File(usage.path.clone()),
        Some(Ok(kubeconfig)) => {
            if usage.purpose == Purpose::Authority { kubeconfig.ca } else { kubeconfig.certificate }?
        }
        Some(Err(error)) => return Some(Certificate { file: usage.path.clone(), usage, dates: Err(error) }),
    };
    let file = if let Source::File(file) = &source { file.clone() } else { usage.path.clone() };
    let dates = source.read(fs).and_then(|pem| {
        let mut all = CertificateDer::pem_slice_iter(&pem).map_while(Result::ok).filter_map(|der| dates(&der));
        // During a rotation a bundle holds the old authority beside the new, and either will do.
        let widest =
            |one: Dates, other: Dates| Dates { from: one.from.min(other.from), until: one.until.max(other.until) };
        let found = if usage.purpose == Purpose::Authority { all.reduce(widest) } else { all.next() };
        found.ok_or_else(|| ProbeError::new(ErrorKind::Invalid, format!("{file} holds no certificate")))
    });
    Some(Certificate { usage, file, dates })
}

/// Makes a handshake and sends nothing, to see a certificate that may be too old to verify.
pub struct ServedProbe;

impl Probe for ServedProbe {
    /// Each server with its certificate's dates on disk, and which servers now fail to answer.
    type Input = (Vec<(String, Option<Dates>)>, [Option<ErrorKind>; 4]);
    type Output = Vec<Served>;
    const SLOT: Slot<Self::Output> = slots::SERVED;
    const READS: SlotSet = slot_set!(CERTIFICATES, ETCD, APISERVER, API, HEALTHZ);
    /// A server logs each connection that brings no request.
    const SCHEDULE: Schedule = Schedule::every(BACKSTOP).not_on_demand();
    const JOBS: &[JobKind] = &[];

    fn new(_: &Context) -> Self {
        ServedProbe
    }

    fn input(facts: &Facts) -> Option<Self::Input> {
        let stored = facts.certificates.known()?.iter();
        let servers =
            stored.filter_map(|certificate| Some((certificate.usage.url.clone()?, certificate.dates.clone().ok())));
        let etcd = facts.etcd.known().and_then(|members| members.first()?.health.clone().err());
        Some((
            servers.collect(),
            [&facts.apiserver.error, &facts.api.error, &facts.healthz.error, &etcd]
                .map(|error| error.as_ref().map(|error| error.kind)),
        ))
    }

    async fn run(&mut self, (servers, _): &Self::Input, _: Depth) -> Result<Vec<Served>, ProbeError> {
        let shown = servers.clone().into_iter().map(|(url, _)| async move {
            Some(Served { dates: tokio::time::timeout(HANDSHAKE_DEADLINE, handshake(&url)).await.ok()??, url })
        });
        Ok(futures_util::future::join_all(shown).await.into_iter().flatten().collect())
    }
}

async fn handshake(url: &str) -> Option<Dates> {
    let Url { host, port, .. } = Url::parse(url)?;
    let address: std::net::IpAddr = host.parse().ok()?;
    let connector = TlsConnector::from(Arc::new(client_config(&Endpoint::plain(url), &Credentials::default()).ok()?));
    let stream =
        connector.connect(ServerName::from(address), TcpStream::connect((address, port)).await.ok()?).await.ok()?;
    dates(stream.get_ref().1.peer_certificates()?.first()?)
}
