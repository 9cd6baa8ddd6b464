//! Builds a branch's report, for the pull request comment and `result --format markdown`.

use std::sync::Arc;

use rlctl_engine::{Sha, State};
use rlctl_forge::{Body, Landed, Pull, Report};
use rlctl_git::{Commit, Repo};
use rlctl_protocol::{Env, Home, Kind, LoopId, LoopResult};
use rlctl_store::{BranchHistory, Summary};

use crate::db::Db;
use crate::forge::Forges;
use crate::spec::Spec;
use crate::{Daemon, Result, blocking, secrets, view};

const MAX_COMMITS: usize = 2000;

pub(crate) struct Sources {
    pub result: LoopResult,
    pub branch: BranchHistory,
    summary: Summary,
    pull_head: Option<Sha>,
}

impl Daemon {
    /// Renders the report without contacting a forge.
    pub async fn markdown(self: &Arc<Self>, id: LoopId, env: Env) -> Result<String> {
        let (sources, home) = (Sources::read(&self.db, id, None).await?, self.home.clone());
        let spec: Spec = serde_json::from_str(&self.db.read(move |store| store.spec(id)).await?)?;
        blocking(move || {
            let repo = view::git(Some(env.clone()))?.open(&spec.target.git_dir);
            // The report must still work after the repository has been deleted.
            let forges = Forges::load(&home, &repo, &env).ok();
            Ok(sources.body(&home, &spec, &repo, &env, forges.as_ref()).as_str().to_owned())
        })
        .await
    }
}

impl Sources {
    pub async fn read(db: &Arc<Db>, id: LoopId, pull: Option<&Pull>) -> Result<Self> {
        let number = pull.map(|pull| pull.number);
        let pull_head = pull.and_then(|pull| Sha::parse(pull.head_commit.as_ref()?));
        db.read(move |store| {
            let (summary, result) = store.result(id)?;
            Ok(Self { result, branch: store.branch_history(id, number)?, summary, pull_head })
        })
        .await
    }

    pub fn body(
        self,
        home: &Home,
        spec: &Spec,
        repo: &Repo,
        env: &Env,
        forges: Option<&Forges>,
    ) -> Body {
        let seen =
            forges.and_then(|forges| repo.last_seen(&forges.remote_branch(spec).ok()?).ok()?);
        let mut report = Report::new(self.result.clone());
        let reviewed = report.reviewed.as_deref().filter(|_| spec.kind() == Kind::Fix);
        report.other_head = reviewed
            .and_then(|commit| self.other_head(spec, repo, seen.as_ref(), &Sha::parse(commit)?))
            .map(|head| head.to_string());
        let Self { branch, summary, pull_head, .. } = self;
        let shown = &mut report.result.summary;
        shown.stale |= shown.outcome.is_some() && view::has_moved_on(&summary, env);

        let published = published(spec, repo, &branch, [pull_head, seen]);
        report.result.findings = branch.findings;
        report.edited_tests = branch.edited_tests;
        report.loops = u32::try_from(branch.published.len()).unwrap_or(u32::MAX);
        (report.rounds, report.cost) = (branch.rounds, branch.cost);
        for fix in branch.fixes {
            let commit = &fix.revision.commit;
            // A replay or a rebase changes a fix's hash, but keeps its message.
            let is_copy = |other: &&Commit| {
                other.message == fix.message.trim()
                    && !repo.is_ancestor(&other.sha, commit).unwrap_or(false)
            };
            let same = published.iter().find(|other| other.sha == *commit);
            let found = same.or_else(|| published.iter().find(is_copy));
            let mut own_fixes = report.result.fixes.iter();
            let is_unreviewed =
                own_fixes.any(|own| own.unreviewed && own.commit == commit.as_str());
            report.fixes.entry(fix.finding.to_string()).or_default().push(Landed {
                commit: found.map_or(commit, |found| &found.sha).to_string(),
                subject: fix.subject().into(),
                is_pushed: found.is_some(),
                is_unreviewed,
            });
        }

        let agents = forges.iter().flat_map(|forges| forges.settings.agents.values());
        let secrets = secrets::known(spec, agents.map(|agent| &agent.env).chain([env]));
        report.markdown(&secrets::redactor(home, spec, env, secrets))
    }

    /// The pull request's head, unless it has the code that was `reviewed`. If the forge was not
    /// asked, that is where the remote branch was last seen.
    fn other_head(
        &self,
        spec: &Spec,
        repo: &Repo,
        seen: Option<&Sha>,
        reviewed: &Sha,
    ) -> Option<Sha> {
        let pushed = last_pushed(&self.branch);
        // A forge takes a moment to move a pull request after the push that ends a loop.
        let just_pushed = pushed.filter(|_| self.summary.status.state != State::Done);
        let head = match (&self.pull_head, just_pushed) {
            (Some(head), Some(pushed)) if repo.is_ancestor(head, pushed).unwrap_or(false) => pushed,
            (Some(head), _) => head,
            (None, _) if spec.fetched().is_some() => pushed.unwrap_or(&spec.target.start.commit),
            (None, _) => seen?,
        };
        let tree = |commit| repo.tree_of(commit).ok();
        let is_same = head == reviewed
            || tree(head).is_some_and(|head_tree| Some(head_tree) == tree(reviewed));
        (!is_same).then(|| head.clone())
    }
}

/// The commit that the newest loop has pushed.
fn last_pushed(branch: &BranchHistory) -> Option<&Sha> {
    Some(&branch.published.first()?.push.as_ref()?.commit)
}

/// The commits that the remote branch is known to have.
fn published(
    spec: &Spec,
    repo: &Repo,
    branch: &BranchHistory,
    tips: [Option<Sha>; 2],
) -> Vec<Commit> {
    let fetched = spec.fetched().map(|_| &spec.target.start.commit);
    let pushed = last_pushed(branch);
    let log = |tip: &Sha| repo.log(&spec.target.base.commit, tip, MAX_COMMITS).unwrap_or_default();
    tips.iter().flatten().chain(pushed).chain(fetched).flat_map(log).collect()
}
