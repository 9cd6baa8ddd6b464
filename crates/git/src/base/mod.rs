//! Finds a branch's base: the commit after which its own commits begin.
//!
//! A base that is too old costs a longer review; one that is too new leaves commits unreviewed. So
//! when in doubt, the older one is chosen.

mod moved;
mod stack;

use std::collections::BTreeSet;
use std::fs;

use rlctl_engine::Sha;

pub use self::moved::Branches;
use crate::error::shell_word;
use crate::refs::{HEADS, REMOTES, Ref};
use crate::{Checkout, Error, Result};

const TRUNKS: &[&str] = &["main", "master", "trunk"];
/// Where git-flow's feature branches start.
const DEVELOP: &str = "develop";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Base {
    /// As the user would write it, such as `origin/main`.
    pub name: String,
    /// The merge base.
    pub commit: Sha,
    /// A short phrase, such as "the default branch".
    pub why: String,
}

/// A branch or commit that `head` may have started from.
struct Candidate {
    name: String,
    tip: Sha,
    why: &'static str,
}

impl Checkout {
    /// The base of `head`, the tip of `branch`: `explicit` if given, or else the nearest of the
    /// default branches and the branches that this one is stacked on.
    pub fn base(&self, branch: Option<&str>, head: &Sha, explicit: Option<&str>) -> Result<Base> {
        let refs = Refs(self.repo.refs(&[HEADS, REMOTES])?);
        if let Some(name) = explicit {
            return self.base_from(&self.named(name, &refs)?, head, &refs);
        }
        if let Some(upstream) = branch.and_then(|branch| refs.upstream_of_default(branch)) {
            return self.base_from(&upstream.candidate("its upstream"), head, &refs);
        }
        let trunk = self.nearest_trunk(branch, head, &refs)?;
        self.base_from_trunk_or_parent(&trunk.candidate("the default branch"), branch, head, &refs)
    }

    /// The base of `head` where work merges into `trunk`: the nearest of that branch's local and
    /// remote copies, or a branch that this one is stacked on.
    pub fn base_for_merge_target(
        &self,
        trunk: &str,
        branch: Option<&str>,
        head: &Sha,
    ) -> Result<Base> {
        let refs = Refs(self.repo.refs(&[HEADS, REMOTES])?);
        let is_own = |r: &Ref| r.remote().is_none() && Some(r.branch()) == branch;
        let copies = refs.branches().filter(|r| r.branch() == trunk && !is_own(r));
        let why = "the config's base";
        let trunk = match self.nearest(copies.collect(), head)? {
            Some(copy) => copy.candidate(why),
            None => Candidate { why, ..self.named(trunk, &refs)? },
        };
        self.base_from_trunk_or_parent(&trunk, branch, head, &refs)
    }

    /// The name of the default branch that is nearest to `head`, without its remote.
    pub fn trunk(&self, head: &Sha) -> Result<Option<String>> {
        let refs = Refs(self.repo.refs(&[HEADS, REMOTES])?);
        Ok(self.nearest(refs.trunks(None), head)?.map(|trunk| trunk.branch().to_owned()))
    }

    fn base_from_trunk_or_parent(
        &self,
        trunk: &Candidate,
        branch: Option<&str>,
        head: &Sha,
        refs: &Refs,
    ) -> Result<Base> {
        let base = self.base_from(trunk, head, refs)?;
        let Some(branch) = branch.filter(|_| base.commit != *head) else { return Ok(base) };
        let Some(parent) = stack::parent(&self.repo, refs, branch, head, &trunk.tip)? else {
            return Ok(base);
        };
        let stacked =
            self.base_from(&parent.candidate("the branch it is stacked on"), head, refs)?;
        // The branch may have merged the trunk since, which can make the trunk the nearer base.
        let nearer =
            self.repo.count(&stacked.commit, head)? < self.repo.count(&base.commit, head)?;
        Ok(if nearer { stacked } else { base })
    }

    fn named(&self, name: &str, refs: &Refs) -> Result<Candidate> {
        let why = "as asked";
        // Git would prefer a tag of the same name, but a base is nearly always a branch.
        let branch = refs.get(&format!("{HEADS}{name}")).filter(|_| name != "HEAD");
        if let Some(branch) = branch {
            return Ok(branch.candidate(why));
        }
        if let Some(tip) = self.resolve(name)? {
            return Ok(Candidate { name: name.to_owned(), tip, why });
        }
        // A fresh clone has no local branch but the one that is checked out.
        let remote = refs.on_remotes(name).map(|found| found.candidate(why));
        remote.ok_or_else(|| self.or_shallow(refs, Error::UnknownBase { name: name.to_owned() }))
    }

    fn nearest_trunk<'a>(
        &self,
        branch: Option<&str>,
        head: &Sha,
        refs: &'a Refs,
    ) -> Result<&'a Ref> {
        self.nearest(refs.trunks(branch), head)?.ok_or_else(|| {
            let why = match branch.filter(|branch| refs.is_default(branch)) {
                Some(branch) => format!("{branch} is the default branch, and has no upstream"),
                None => "there is no main, master or trunk branch".to_owned(),
            };
            self.or_shallow(refs, Error::NoBase { why })
        })
    }

    fn nearest<'a>(&self, mut trunks: Vec<&'a Ref>, head: &Sha) -> Result<Option<&'a Ref>> {
        let mut seen = BTreeSet::new();
        trunks.retain(|trunk| seen.insert(&trunk.sha));
        if let [only] = trunks[..] {
            return Ok(Some(only));
        }
        let measure = |trunk: &'a Ref| Ok((self.repo.count(&trunk.sha, head)?, trunk));
        let measured: Vec<_> = trunks.into_iter().map(measure).collect::<Result<_>>()?;
        Ok(measured.into_iter().min_by_key(|(distance, _)| *distance).map(|(_, trunk)| trunk))
    }

    fn base_from(&self, from: &Candidate, head: &Sha, refs: &Refs) -> Result<Base> {
        let Some(commit) = self.repo.merge_base(&from.tip, head)? else {
            let why = format!("{} shares no history with this branch", from.name);
            return Err(self.or_shallow(refs, Error::NoBase { why }));
        };
        if self.is_shallow() {
            // If the shallow history ends inside the range, a nearer merge base may not be fetched.
            let cut = self.repo.shas(&["--max-parents=0", &format!("{commit}..{head}")])?;
            if !cut.is_empty() {
                return Err(refs.shallow_error());
            }
        }
        Ok(Base { name: from.name.clone(), commit, why: from.why.to_owned() })
    }

    fn is_shallow(&self) -> bool {
        fs::metadata(self.repo.common_dir().join("shallow")).is_ok_and(|file| file.len() > 0)
    }

    /// In a shallow clone, whatever is missing has most likely not been fetched.
    fn or_shallow(&self, refs: &Refs, error: Error) -> Error {
        if self.is_shallow() { refs.shallow_error() } else { error }
    }
}

/// All local and remote-tracking branches, the local ones first.
#[derive(Debug)]
struct Refs(Vec<Ref>);

impl Refs {
    fn get(&self, name: &str) -> Option<&Ref> {
        self.0.iter().find(|r| r.name == name)
    }

    fn branches(&self) -> impl Iterator<Item = &Ref> {
        self.0.iter().filter(|r| r.target.is_none())
    }

    fn upstream(&self, branch: &str) -> Option<&Ref> {
        self.get(self.get(&format!("{HEADS}{branch}"))?.upstream.as_ref()?)
    }

    /// A remote-tracking branch of this name, from `origin` if it has one.
    fn on_remotes(&self, branch: &str) -> Option<&Ref> {
        let found = self.branches().filter(|r| r.remote().is_some() && r.branch() == branch);
        found.min_by_key(|r| r.remote() != Some("origin"))
    }

    /// The branches that the remotes' HEADs name.
    fn declared_defaults(&self) -> BTreeSet<&str> {
        let heads = self.0.iter().filter(|r| r.remote().is_some() && r.branch() == "HEAD");
        heads.filter_map(|r| self.get(r.target.as_ref()?)).map(Ref::branch).collect()
    }

    fn is_default(&self, branch: &str) -> bool {
        TRUNKS.contains(&branch) || self.declared_defaults().contains(branch)
    }

    fn upstream_of_default(&self, branch: &str) -> Option<&Ref> {
        let upstream = || self.upstream(branch).or_else(|| self.on_remotes(branch));
        self.is_default(branch).then(upstream).flatten()
    }

    /// The default branches that `own` may have started from.
    fn trunks(&self, own: Option<&str>) -> Vec<&Ref> {
        let others = || self.branches().filter(|r| Some(r.branch()) != own);
        let declared = self.declared_defaults();
        let is_declared = |r: &&Ref| declared.contains(r.branch());
        if own.is_some_and(|own| TRUNKS.contains(&own)) {
            return others().filter(is_declared).collect();
        }
        let trunks: Vec<_> =
            others().filter(|r| is_declared(r) || TRUNKS.contains(&r.branch())).collect();
        if trunks.is_empty() {
            others().filter(|r| r.branch() == DEVELOP).collect()
        } else {
            trunks
        }
    }

    fn shallow_error(&self) -> Error {
        let remotes = self.0.iter().filter_map(Ref::remote);
        let remote = remotes.min_by_key(|remote| *remote != "origin").unwrap_or("origin");
        // A shallow clone usually follows one branch only, so the others are asked for by name.
        let refspec = shell_word(&format!("+{HEADS}*:{REMOTES}{remote}/*"));
        Error::Shallow { fetch: format!("git fetch --unshallow {} {refspec}", shell_word(remote)) }
    }
}

impl Ref {
    /// `main` or `origin/main`.
    fn short(&self) -> &str {
        let name = &self.name;
        name.strip_prefix(HEADS).or_else(|| name.strip_prefix(REMOTES)).unwrap_or(name)
    }

    fn remote(&self) -> Option<&str> {
        Some(self.name.strip_prefix(REMOTES)?.split_once('/')?.0)
    }

    /// `main`, for `origin/main` too.
    fn branch(&self) -> &str {
        let tracked = self.name.strip_prefix(REMOTES).and_then(|name| name.split_once('/'));
        tracked.map_or_else(|| self.short(), |(_, branch)| branch)
    }

    fn candidate(&self, why: &'static str) -> Candidate {
        Candidate { name: self.short().to_owned(), tip: self.sha.clone(), why }
    }
}
