//! Builds a branch's report, for the pull request comment and `result --format markdown`.

use std::sync::Arc;

use rlctl_engine::{Cost, Sha, State};
use rlctl_forge::{FixCommit, Pull, Redactor, Report};
use rlctl_git::{Commit, Repo};
use rlctl_protocol::{Env, Home, Kind, LoopId, LoopResult};
use rlctl_store::{BranchHistory, Summary, wire};

use crate::db::Db;
use crate::forge::Forges;
use crate::spec::Spec;
use crate::{Daemon, Result, blocking, secrets, view};

const MAX_COMMITS: usize = 2000;

pub(crate) struct ReportData {
    pub result: LoopResult,
    branch: BranchHistory,
    summary: Summary,
    pull_head: Option<Sha>,
}

impl Daemon {
    /// Renders the report without contacting a forge.
    pub async fn markdown(self: &Arc<Self>, id: LoopId, env: Env) -> Result<String> {
        let report_data = ReportData::read(&self.db, id, None).await?;
        let home = self.home.clone();
        let spec: Spec = serde_json::from_str(&self.db.read(move |store| store.spec(id)).await?)?;
        blocking(move || {
            let repo = view::git(Some(env.clone()))?.open(&spec.target.git_dir);
            // The report must still work after the repository has been deleted.
            let forges = Forges::load(&home, &repo, &env).ok();
            let report = report_data.report(&spec, &repo, &env, forges.as_ref());
            Ok(report.markdown(&redactor(&home, &spec, &env, forges.as_ref())).as_str().to_owned())
        })
        .await
    }
}

impl ReportData {
    pub async fn read(db: &Arc<Db>, id: LoopId, pull: Option<&Pull>) -> Result<Self> {
        let number = pull.map(|pull| pull.number);
        let pull_head = pull.and_then(|pull| Sha::parse(pull.head_commit.as_ref()?));
        db.read(move |store| {
            let (summary, result) = store.result(id)?;
            Ok(Self { result, branch: store.branch_history(id, number)?, summary, pull_head })
        })
        .await
    }

    /// The comment that the branch's loops last posted.
    pub fn comment_id(&self) -> Option<u64> {
        self.branch.loops.iter().find_map(|summary| Some(summary.published.comment.as_ref()?.id))
    }

    pub fn report(self, spec: &Spec, repo: &Repo, env: &Env, forges: Option<&Forges>) -> Report {
        let remote_tracking_tip = forges
            .and_then(|forges| repo.remote_tracking_tip(&forges.remote_branch(spec).ok()?).ok()?);
        let mut report = Report::new(self.result.clone());
        let reviewed =
            report.reviewed.as_deref().filter(|_| matches!(spec.kind(), Kind::Fix | Kind::Review));
        report.unreviewed_pull_head = reviewed
            .and_then(|commit| {
                self.unreviewed_pull_head(
                    spec,
                    repo,
                    remote_tracking_tip.as_ref(),
                    &Sha::parse(commit)?,
                )
            })
            .map(|head| head.to_string());
        let Self { branch, summary, pull_head, .. } = self;
        let mut code = view::CurrentCode::new(Some(env.clone()));
        let shown = &mut report.result.summary;
        shown.stale |= shown.outcome.is_some() && code.has_changed_since_verdict(&summary);

        // The commits that the remote branch is known to have.
        let fetched = spec.fetched_pull_request().map(|_| spec.target.start.commit.clone());
        let tips = [
            pull_head,
            remote_tracking_tip,
            summary.published.push.map(|push| push.commit),
            fetched,
        ];
        let log = |tip| repo.log(&spec.target.base.commit, tip, MAX_COMMITS).unwrap_or_default();
        let published: Vec<Commit> = tips.iter().flatten().flat_map(log).collect();

        report.result.findings = branch.findings;
        report.edited_tests = branch.edited_tests;
        report.loops = u32::try_from(branch.loops.len()).unwrap_or(u32::MAX);
        report.rounds = branch.loops.iter().map(|summary| summary.round).sum();
        let mut cost = Cost::ZERO;
        branch.loops.iter().for_each(|summary| cost += summary.status.cost);
        report.cost = wire::cost(cost);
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
            report.fixes.entry(fix.finding.to_string()).or_default().push(FixCommit {
                commit: found.map_or(commit, |found| &found.sha).to_string(),
                subject: fix.subject().into(),
                is_pushed: found.is_some(),
                is_unreviewed,
            });
        }
        report
    }

    /// Returns the pull request's head if it differs from the code that was `reviewed`. If the
    /// forge was not asked, the remote-tracking branch is used.
    fn unreviewed_pull_head(
        &self,
        spec: &Spec,
        repo: &Repo,
        remote_tracking_tip: Option<&Sha>,
        reviewed: &Sha,
    ) -> Option<Sha> {
        let pushed = self.summary.published.push.as_ref().map(|push| &push.commit);
        // A forge takes a moment to move a pull request after the push that ends a loop.
        let just_pushed = pushed.filter(|_| self.summary.status.state != State::Done);
        let head = match (&self.pull_head, just_pushed) {
            (Some(head), Some(pushed)) if repo.is_ancestor(head, pushed).unwrap_or(false) => pushed,
            (Some(head), _) => head,
            (None, _) if spec.fetched_pull_request().is_some() => {
                pushed.unwrap_or(&spec.target.start.commit)
            }
            (None, _) => remote_tracking_tip?,
        };
        let tree = |commit| repo.tree_of(commit).ok();
        let is_same = head == reviewed
            || tree(head).is_some_and(|head_tree| Some(head_tree) == tree(reviewed));
        (!is_same).then(|| head.clone())
    }
}

/// The redactor for what is posted. It also knows the agents' secrets in the user's current config.
pub(crate) fn redactor(home: &Home, spec: &Spec, env: &Env, forges: Option<&Forges>) -> Redactor {
    let agents = forges.iter().flat_map(|forges| forges.settings.agents.values());
    let secrets = secrets::known(spec, agents.map(|agent| &agent.env).chain([env]));
    secrets::redactor(home, spec, env, secrets)
}
