//! Resource limits, as `ulimit` shows them.

use std::collections::BTreeMap;
use std::io;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// The soft and the hard limit of each resource, by name. `None` is unlimited.
pub type Ulimits = BTreeMap<String, (Option<u64>, Option<u64>)>;

/// Named after their `RLIMIT_` constants.
const RESOURCES: [(&str, Resource); 9] = [
    ("as", Resource::As),
    ("core", Resource::Core),
    ("cpu", Resource::Cpu),
    ("data", Resource::Data),
    ("fsize", Resource::Fsize),
    ("memlock", Resource::Memlock),
    ("nofile", Resource::Nofile),
    ("nproc", Resource::Nproc),
    ("stack", Resource::Stack),
];

/// macOS refuses more than this, whatever its hard limit says.
const ENOUGH_OPEN_FILES: u64 = 10_240;

/// The resource limits of this process.
pub fn current_ulimits() -> Ulimits {
    let read = |(name, resource): (&str, Resource)| {
        let Rlimit { current, maximum } = getrlimit(resource);
        (name.to_owned(), (current, maximum))
    };
    RESOURCES.map(read).into()
}

/// Lets this process open many files, as far as its hard limit allows. Returns how many it may open.
pub fn raise_open_file_limit() -> u64 {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let before = current.unwrap_or(u64::MAX);
    let wanted = lower(Some(ENOUGH_OPEN_FILES), maximum);
    let raised = wanted.filter(|&wanted| {
        wanted > before
            && setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum }).is_ok()
    });
    raised.unwrap_or(before)
}

/// Limits that this process is able to give a child.
pub(crate) struct ChildLimits(Vec<(Resource, Rlimit)>);

impl ChildLimits {
    /// Nothing is raised past this process's hard limit, and an unknown name is ignored.
    pub(crate) fn of(wanted: &Ulimits) -> Self {
        let clamp = |(name, resource): (&str, Resource)| {
            let &(soft, hard) = wanted.get(name)?;
            let maximum = lower(hard, getrlimit(resource).maximum);
            Some((resource, Rlimit { current: lower(soft, maximum), maximum }))
        };
        Self(RESOURCES.into_iter().filter_map(clamp).collect())
    }

    /// Makes only system calls, so it may run between fork and exec.
    pub(crate) fn apply(&self) -> io::Result<()> {
        for &(resource, limit) in &self.0 {
            setrlimit(resource, limit)?;
        }
        Ok(())
    }
}

fn lower(one: Option<u64>, other: Option<u64>) -> Option<u64> {
    one.into_iter().chain(other).min()
}
