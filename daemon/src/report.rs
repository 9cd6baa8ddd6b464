//! Gathers the account of a branch: what the comment says, and `result --format markdown`.

use std::sync::Arc;

use rlctl_engine::Sha;
use rlctl_forge::{Body, Landed, Pull, Report};
use rlctl_git::{Commit, Repo};
use rlctl_protocol::{Env, Home, Kind, LoopId, LoopResult, State};
use rlctl_store::{Summary, Whole};

use crate::db::Db;
use crate::forge::Forges;
use crate::spec::Spec;
use crate::{Daemon, Result, blocking, secrets, view};

const MAX_COMMITS: usize = 2000;

pub(crate) struct Sources {
    pub result: LoopResult,
    pub whole: Whole,
    summary: Summary,
    pull_head: Option<Sha>,
}

impl Daemon {
    /// Asks no forge.
    pub async fn markdown(self: &Arc<Self>, id: LoopId, env: Env) -> Result<String> {
        let (sources, home) = (Sources::read(&self.db, id, None).await?, self.home.clone());
        let spec: Spec = serde_json::from_str(&self.db.read(move |store| store.spec(id)).await?)?;
        blocking(move || {
            let repo = view::git(Some(env.clone()))?.open(&spec.target.git_dir);
            // The account outlives its repository.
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
            Ok(Self { result, whole: store.whole(id, number)?, summary, pull_head })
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
        let seen = forges.and_then(|it| repo.last_seen(&it.remote_branch(spec).ok()?).ok()?);
        let mut report = Report::new(self.result.clone());
        let reviewed = report.reviewed.as_deref().filter(|_| spec.kind() == Kind::Fix);
        report.other_head = reviewed
            .and_then(|commit| self.other_head(spec, repo, seen.as_ref(), &Sha::parse(commit)?))
            .map(|head| head.to_string());
        let Self { whole, summary, pull_head, .. } = self;
        let it = &mut report.result.summary;
        it.stale |= it.outcome.is_some() && view::has_moved_on(&summary, env);

        let published = published(spec, repo, &whole, [pull_head, seen]);
        report.result.findings = whole.findings;
        report.edited_tests = whole.edited_tests;
        report.loops = u32::try_from(whole.shared.len()).unwrap_or(u32::MAX);
        (report.rounds, report.cost) = (whole.rounds, whole.cost);
        for (finding, commit, message) in whole.fixes {
            // A replay or a rebase gives a fix another name, and leaves its message.
            let is_copy = |it: &&Commit| {
                it.message == message.trim() && !repo.is_ancestor(&it.sha, &commit).unwrap_or(false)
            };
            let same = published.iter().find(|it| it.sha == commit);
            let found = same.or_else(|| published.iter().find(is_copy));
            let fixes = &report.result.fixes;
            let is_unreviewed =
                fixes.iter().any(|it| it.unreviewed && it.commit == commit.as_str());
            report.fixes.entry(finding.to_string()).or_default().push(Landed {
                commit: found.map_or(&commit, |it| &it.sha).to_string(),
                subject: message.lines().next().unwrap_or_default().into(),
                is_pushed: found.is_some(),
                is_unreviewed,
            });
        }

        let agents = forges.iter().flat_map(|it| it.settings.agents.values());
        let secrets = secrets::known(spec, agents.map(|agent| &agent.env).chain([env]));
        report.markdown(&secrets::redactor(home, spec, env, secrets))
    }

    /// The pull request's head, unless it has the code that was `reviewed`. With no word from the
    /// forge, that is where the remote branch was last seen.
    fn other_head(
        &self,
        spec: &Spec,
        repo: &Repo,
        seen: Option<&Sha>,
        reviewed: &Sha,
    ) -> Option<Sha> {
        let pushed = self.whole.shared.first().and_then(|it| Some(&it.push.as_ref()?.commit));
        // A forge takes a moment to move a pull request after the push that ends a loop.
        let just_pushed = pushed.filter(|_| self.result.summary.state != State::Done);
        let head = match (&self.pull_head, just_pushed) {
            (Some(head), Some(pushed)) if repo.is_ancestor(head, pushed).unwrap_or(false) => pushed,
            (Some(head), _) => head,
            (None, _) if spec.fetched().is_some() => pushed.unwrap_or(&spec.target.start.commit),
            (None, _) => seen?,
        };
        let tree = |commit| repo.tree_of(commit).ok();
        let is_same = head == reviewed || tree(head).is_some_and(|it| Some(it) == tree(reviewed));
        (!is_same).then(|| head.clone())
    }
}

/// The commits that the remote branch is known to have.
fn published(spec: &Spec, repo: &Repo, whole: &Whole, tips: [Option<Sha>; 2]) -> Vec<Commit> {
    let fetched = spec.fetched().map(|_| &spec.target.start.commit);
    let pushed = whole.shared.first().and_then(|it| Some(&it.push.as_ref()?.commit));
    let log = |tip: &Sha| repo.log(&spec.target.base.commit, tip, MAX_COMMITS).unwrap_or_default();
    tips.iter().flatten().chain(pushed).chain(fetched).flat_map(log).collect()
}
