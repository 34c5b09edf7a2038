//! When this node last pulled from a registry, and how it resolves that registry's name.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::base::Url;
use crate::base::text::one_line;
use crate::facts::registries::registry_of;
use crate::facts::{ProbeError, if_present};
use crate::host::{HostFs, Job};
use crate::probe::cri::messages::Image;

const RESOLVER_FILES: [&str; 2] = ["/etc/resolv.conf", "/etc/hosts"];
const REGISTRY_LIMIT: usize = 256;
const IMAGE_LIMIT: usize = 256;

/// By registry: the files below the runtime's directory that a pull of each image has written.
pub type Pulls = BTreeMap<String, Vec<String>>;

/// An image that was imported has no digest of its registry, unless a distribution has done that, which then pins it.
pub fn pulls_of(images: &[Image], is_cri_o: bool) -> Pulls {
    let mut pulls = Pulls::new();
    for (image, digest) in
        images.iter().filter(|it| !it.pinned).flat_map(|it| it.repo_digests.iter().map(move |name| (it, name)))
    {
        let id = if is_cri_o { &image.id } else { digest }.rsplit(':').next().unwrap_or_default();
        let place = if is_cri_o { "overlay-images" } else { "io.containerd.content.v1.content/blobs/sha256" };
        if pulls.len() < REGISTRY_LIMIT && id.chars().all(|c| c.is_ascii_hexdigit()) {
            let files = pulls.entry(one_line(registry_of(digest))).or_default();
            files.extend((files.len() < IMAGE_LIMIT).then(|| format!("{place}/{id}")));
        }
    }
    pulls
}

#[derive(Serialize, Deserialize)]
pub struct Survey {
    pub pulls: Pulls,
    pub data_directory: String,
    /// It is as old as the node's membership.
    pub kubeconfig: String,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Past {
    pub last_pull: Option<Timestamp>,
    pub is_since_join: bool,
    /// A hash of the name servers, and of the registry's lines in `/etc/hosts`.
    pub resolver: u64,
    /// The last pull was made with the resolver's files as they are now.
    pub is_resolver_proven: bool,
}

impl Job for Survey {
    const NAME: &'static str = "pulls";
    type Output = BTreeMap<String, Past>;

    fn run(self, fs: &HostFs) -> Result<Self::Output, ProbeError> {
        let [servers, hosts] = RESOLVER_FILES.map(|file| if_present(fs.text(file)).map(Option::unwrap_or_default));
        let (servers, hosts, joined) = (servers?, hosts?, fs.modified(&self.kubeconfig));
        let resolver_changed = RESOLVER_FILES.iter().filter_map(|file| fs.modified(file)).max();
        let past = |(name, files): (String, Vec<String>)| {
            let last_pull =
                files.iter().filter_map(|file| fs.modified(&format!("{}/{file}", self.data_directory))).max();
            let (host, mut hasher) = (Url::of_registry(&name).map(|it| it.host), DefaultHasher::new());
            let of_host =
                hosts.lines().filter(|line| line.split_whitespace().any(|word| Some(word) == host.as_deref()));
            servers
                .lines()
                .filter(|line| line.starts_with("nameserver"))
                .chain(of_host)
                .for_each(|it| it.hash(&mut hasher));
            let (is_since_join, is_resolver_proven) =
                (joined.is_some() && last_pull > joined, last_pull > resolver_changed);
            (name, Past { last_pull, is_since_join, resolver: hasher.finish(), is_resolver_proven })
        };
        Ok(self.pulls.into_iter().map(past).collect())
    }
}
