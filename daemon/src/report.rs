//! Gathers the account of a branch: what the comment says, and `result --format markdown`.

use std::collections::BTreeMap;
use std::sync::Arc;

use rlctl_engine::Sha;
use rlctl_forge::{Body, Landed, Redactor, Report};
use rlctl_git::{Commit, Repo};
use rlctl_protocol::{Env, Home, LoopId, LoopResult};
use rlctl_store::Whole;

use crate::db::Db;
use crate::forge::Forges;
use crate::spec::Spec;
use crate::{Daemon, Result, blocking, view};

const MAX_COMMITS: usize = 2000;
const MAX_DOTENV_BYTES: u64 = 1 << 20;

pub(crate) struct Sources {
    pub result: LoopResult,
    pub whole: Whole,
}

impl Daemon {
    /// Asks no forge.
    pub async fn markdown(self: &Arc<Self>, id: LoopId, env: Env) -> Result<String> {
        let (sources, home) = (Sources::read(&self.db, id).await?, self.home.clone());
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
    pub async fn read(db: &Arc<Db>, id: LoopId) -> Result<Self> {
        db.read(move |store| Ok(Self { result: store.result(id)?.1, whole: store.whole(id)? }))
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
        let Self { mut result, whole } = self;
        let published = published(spec, repo, &whole, forges);
        result.findings = whole.findings;
        let mut report = Report::new(result);
        report.loops = u32::try_from(whole.shared.len()).unwrap_or(u32::MAX);
        (report.rounds, report.cost) = (whole.rounds, whole.cost);
        for (finding, commit, message) in whole.fixes {
            // A replay or a rebase gives a fix another name, and leaves its message.
            let is_copy = |it: &&Commit| {
                it.message == message.trim() && !repo.is_ancestor(&it.sha, &commit).unwrap_or(false)
            };
            let same = published.iter().find(|it| it.sha == commit);
            let found = same.or_else(|| published.iter().find(is_copy));
            report.fixes.entry(finding.to_string()).or_default().push(Landed {
                commit: found.map_or(&commit, |it| &it.sha).to_string(),
                subject: message.lines().next().unwrap_or_default().into(),
                is_pushed: found.is_some(),
            });
        }

        let agents = forges.iter().flat_map(|it| it.settings.agents.values());
        let redactor = Redactor::new(env).variables(agents.flat_map(|agent| &agent.env));
        let redactor = spec.roots().into_iter().fold(redactor, Redactor::checkout);
        report.markdown(&redactor.variables(&copied_variables(spec)).state(home.state()))
    }
}

/// The commits that the remote branch is known to have, without asking it.
fn published(spec: &Spec, repo: &Repo, whole: &Whole, forges: Option<&Forges>) -> Vec<Commit> {
    let seen = forges.and_then(|it| repo.last_seen(&it.destination(spec).ok()?).ok()?);
    let fetched = spec.fetched().map(|_| &spec.target.start.commit);
    let pushed = whole.shared.first().and_then(|it| Some(&it.push.as_ref()?.commit));
    let log = |tip: &Sha| repo.log(&spec.target.base.commit, tip, MAX_COMMITS).unwrap_or_default();
    [seen.as_ref(), pushed, fetched].into_iter().flatten().flat_map(log).collect()
}

/// What the files in `copy` assign, since agents can read a `.env` in the worktree.
fn copied_variables(spec: &Spec) -> BTreeMap<String, String> {
    let paths = spec.settings.copy.iter().flat_map(|path| spec.roots().map(|root| root.join(path)));
    let texts = paths
        .filter(|path| path.metadata().is_ok_and(|it| it.is_file() && it.len() < MAX_DOTENV_BYTES))
        .filter_map(|path| std::fs::read_to_string(path).ok());
    let mut variables = BTreeMap::new();
    for (file, text) in texts.enumerate() {
        for (name, value) in text.lines().filter_map(|line| line.split_once('=')) {
            variables
                .insert(format!("{name} {file}"), value.trim().trim_matches(['"', '\'']).into());
        }
    }
    variables
}
