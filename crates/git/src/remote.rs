//! Remotes, and the only two commands that use the network: push and fetch.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use bstr::ByteSlice;
use rlctl_engine::Sha;

use crate::command::{COMMON_CONFIG, Command, records, text};
use crate::refs::{HEADS, REMOTES};
use crate::{Env, Error, Repo, Result};

const KEYS: &str = r"^(remote\.|branch\.|url\.|push\.default$)";
/// The transports that git allows by default, without remote helpers.
const TRANSPORTS: &str = "file:git:http:https:ssh";

/// What a repository's config says of its remotes. A URL may hold a password.
#[derive(Clone, Default)]
pub struct Remotes(Vec<(String, String)>);

/// A branch on a remote.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Destination {
    /// A remote's name, or a URL where the branch's config has one.
    pub remote: String,
    pub branch: String,
}

/// A `git push` for the caller to run in the user's worktree. It may block on hooks and the network.
#[derive(Clone)]
pub struct PushCommand {
    pub program: PathBuf,
    pub args: Vec<String>,
    /// The whole environment, not an addition to one.
    pub env: Env,
}

impl Remotes {
    /// `upstream` and `origin` come first.
    pub fn names(&self) -> Vec<&str> {
        let names =
            self.0.iter().filter_map(|(key, _)| key.strip_prefix("remote.")?.strip_suffix(".url"));
        let mut names: Vec<_> = names.collect();
        names.sort_by_key(|name| (*name != "upstream", *name != "origin", *name));
        names.dedup();
        names
    }

    /// The URLs that a push to `remote` may mean: each as written, then as `insteadOf` rewrites it.
    pub fn urls(&self, remote: &str) -> Vec<String> {
        let written = ["pushurl", "url"].map(|key| self.get(&format!("remote.{remote}.{key}")));
        let mut written: Vec<_> = written.into_iter().flatten().collect();
        if written.is_empty() {
            written.push(remote);
        }
        let both = |url: &str| [Some(url.to_owned()), self.rewritten(url)];
        written.into_iter().flat_map(both).flatten().collect()
    }

    /// Where `git push` would send `branch`. `None` if there is no remote, or no clear choice of
    /// one.
    pub fn destination(&self, branch: &str) -> Option<Destination> {
        let of_branch = |key| self.get(&format!("branch.{branch}.{key}"));
        let names = self.names();
        let upstream = of_branch("remote").filter(|name| *name != ".");
        let default = names.iter().copied().find(|name| *name == "origin" || names.len() == 1);
        let chosen = of_branch("pushremote").or(self.get("remote.pushdefault"));
        let remote = chosen.or(upstream).or(default)?;
        // `gh pr checkout` gives a fork's branch a URL for a remote, and may rename it.
        let follows = matches!(self.get("push.default"), Some("upstream" | "tracking"))
            || !names.contains(&remote);
        let merge = of_branch("merge").filter(|_| follows && upstream == Some(remote));
        let name = merge.and_then(|name| name.strip_prefix(HEADS)).unwrap_or(branch);
        Some(Destination { remote: remote.into(), branch: name.into() })
    }

    /// The refspec in `remote.*.push` by which git would send `branch` anywhere but `to`.
    pub fn conflicting_push_refspec(&self, branch: &str, to: &Destination) -> Option<&str> {
        let key = format!("remote.{}.push", to.remote);
        let full = format!("{HEADS}{branch}");
        let target = |refspec: &str| {
            let refspec = refspec.trim_start_matches('+');
            let (source, target) = refspec.split_once(':').unwrap_or((refspec, refspec));
            match source.split_once('*') {
                Some((before, after)) => {
                    let middle = full.strip_prefix(before)?.strip_suffix(after)?;
                    Some(target.replacen('*', middle, 1))
                }
                None if !["HEAD", "@", branch, &full].contains(&source) => None,
                None => Some(if target == source { branch } else { target }.to_owned()),
            }
        };
        let is_elsewhere = |name: String| name.strip_prefix(HEADS).unwrap_or(&name) != to.branch;
        let mut refspecs =
            self.0.iter().filter(|(name, _)| *name == key).map(|(_, refspec)| refspec.as_str());
        refspecs.find(|refspec| target(refspec).is_some_and(is_elsewhere))
    }

    fn get(&self, key: &str) -> Option<&str> {
        self.0.iter().rev().find(|(name, _)| name == key).map(|(_, value)| value.as_str())
    }

    fn rewritten(&self, url: &str) -> Option<String> {
        let rules = self.0.iter().filter_map(|(key, prefix)| {
            let base = key.strip_prefix("url.")?.strip_suffix(".insteadof")?;
            Some((prefix.len(), format!("{base}{}", url.strip_prefix(prefix)?)))
        });
        rules.collect::<BTreeMap<_, _>>().into_values().next_back()
    }
}

impl Repo {
    pub fn remotes(&self) -> Result<Remotes> {
        let found = self.command("config").args(["-z", "--get-regexp", KEYS]).run_optional()?;
        let entry = |record: &[u8]| record.split_once_str("\n").map(|(k, v)| (text(k), text(v)));
        Ok(Remotes(records(&found.unwrap_or_default()).filter_map(entry).collect()))
    }

    /// Where `to` was when it was last fetched or pushed.
    pub fn remote_tracking_tip(&self, to: &Destination) -> Result<Option<Sha>> {
        self.read_ref(&format!("{REMOTES}{}/{}", to.remote, to.branch))
    }

    /// Pushes `commit` and nothing else, with the user's hooks and credentials.
    ///
    /// A refspec that names both sides overrides `remote.*.push`, so no setting can force it.
    pub fn push_command(&self, commit: &Sha, to: &Destination) -> PushCommand {
        let settings = COMMON_CONFIG.iter().flat_map(|setting| ["-c", setting]);
        let flags = ["push", "--porcelain", "--no-follow-tags", "--", &to.remote];
        let mut args: Vec<String> = settings.chain(flags).map(Into::into).collect();
        args.push(format!("{commit}:{HEADS}{}", to.branch));

        let mut env = Env::clone(&self.git.env);
        env.remove("GPG_TTY");
        env.insert("GIT_TERMINAL_PROMPT".into(), "0".into());
        PushCommand { program: self.git.program.clone(), args, env }
    }

    /// Fetches each of the remote's refs into a ref under `refs/rlctl/`, and changes no other.
    pub fn fetch(&self, remote: &str, refs: &[(&str, &str)], timeout: Duration) -> Result<()> {
        let is_plain = |name: &str| name.starts_with("refs/") && !name.contains([':', '*', '\0']);
        let mut refspecs = Vec::new();
        for &(theirs, ours) in refs {
            if !is_plain(theirs) || !is_plain(ours) || !ours.starts_with("refs/rlctl/") {
                return Err(Error::InvalidRef { name: format!("{theirs}:{ours}") });
            }
            refspecs.push(format!("+{theirs}:{ours}"));
        }
        let git = self.git.clone().with_timeout(timeout);
        let allowed = self.git.env.get("GIT_ALLOW_PROTOCOL").map_or(TRANSPORTS, String::as_str);
        let flags = ["--quiet", "--no-tags", "--no-prune", "--no-write-fetch-head", "--refmap="];
        // A remote that is a relative path starts from the main worktree.
        let fetch =
            Command::new(&git, self.main_worktree(), "fetch").env("GIT_DIR", self.common_dir());
        let fetch = fetch.env("GIT_ALLOW_PROTOCOL", allowed).args(flags);
        fetch.args(["--no-recurse-submodules", "--", remote]).args(refspecs).run().map(drop)
    }
}

impl PushCommand {
    /// Whether its output says that the remote branch has commits which the pushed one lacks.
    /// These lines are the same in every language.
    pub fn was_behind(output: &str) -> bool {
        output.lines().any(|line| line.starts_with("!\t") && line.contains("\t[rejected]"))
    }
}

impl fmt::Debug for Remotes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Remotes").field(&self.names()).finish()
    }
}

/// Leaves out the environment, which holds secrets.
impl fmt::Debug for PushCommand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PushCommand").field("program", &self.program).finish_non_exhaustive()
    }
}
