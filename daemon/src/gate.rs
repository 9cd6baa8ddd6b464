//! The Stop gate: finds what an agent has changed, has it reviewed, and decides whether the agent
//! may end its turn.

use std::path::Path;
use std::sync::Arc;

use rlctl_engine::{Failure, GateDecision, GateVerdict, Sha, State};
use rlctl_git::{Base, Checkout, Snapshot};
use rlctl_protocol::method::{self, Ruling};
use rlctl_protocol::review::sha256;
use rlctl_protocol::{Env, Home, LoopId, ReviewOptions, Scope, parts};
use rlctl_store::{Conversation, GateBaseline, Store};

use crate::actor::Request;
use crate::{Daemon, Error, Project, Result, StartRequest, blocking, caller, clock, view};

/// A checkout as it is now.
struct CheckoutState {
    checkout: Checkout,
    root: String,
    now: GateBaseline,
    tree: Sha,
    /// Submodules and nested repositories with changes that `tree` does not hold.
    nested: Vec<String>,
}

/// The result of reviewing an agent's work when it tries to stop.
#[derive(Default)]
struct GateReview {
    review: Option<LoopId>,
    verdict: GateVerdict,
    /// The changed files that the reviewer did not see.
    unseen: Vec<String>,
}

impl Daemon {
    /// Records the state of the checkout when a conversation begins, unless one is recorded
    /// already.
    pub async fn gate_begin(&self, call: method::GateBegin) -> Result<()> {
        let name = sha256(&call.conversation);
        let cwd = call.cwd.clone();
        let env = call.env.clone();
        let state = Arc::new(blocking(move || CheckoutState::take(&cwd, &env)).await?);
        let key = (state.root.clone(), name.clone());
        let mut conversation =
            self.db.read(move |store| store.conversation(&key.0, &key.1)).await?;
        // A resumed or compacted conversation begins again, but its earlier work still needs
        // review.
        if conversation.baseline.is_none() || call.conversation.is_empty() {
            conversation.baseline = Some(state.now.clone());
        }
        self.save_conversation(state, name, conversation, call.env).await
    }

    pub async fn gate_stop(self: &Arc<Self>, call: method::GateStop) -> Result<Ruling> {
        let timeout = rlctl_config::parse_duration(call.timeout.as_deref().unwrap_or("9m"));
        let deadline = tokio::time::Instant::now() + timeout.map_err(Error::invalid)?;
        let cwd = call.cwd.clone();
        let env = call.env.clone();
        let name = sha256(&call.conversation);
        let state = Arc::new(blocking(move || CheckoutState::take(&cwd, &env)).await?);
        let key = (state.root.clone(), name.clone());
        let (mut conversation, last) = self
            .db
            .read(move |store| {
                Ok((store.conversation(&key.0, &key.1)?, store.last_baseline(&key.0)?))
            })
            .await?;
        let mut ruling = parts::Ruling {
            block: false,
            let_go: false,
            review: None,
            unreviewed: None,
            unseen: state.nested.clone(),
        };
        if conversation.gate.has_allowed(&state.tree) {
            return Ok(ruling.into());
        }
        if state.checkout.head.is_none() {
            // Without this, the repository's first commit would be taken as the baseline and go
            // unreviewed.
            let start = state.now.head.clone();
            conversation
                .baseline
                .get_or_insert(GateBaseline { head: start.clone(), snapshot: start });
        }

        let home = self.home.clone();
        let current = state.clone();
        let baseline = conversation.baseline.clone();
        let review_result = async {
            if conversation.gate.has_failed_too_often(&state.tree) {
                let hint =
                    "`rlctl result` shows why; the gate will try again when the files next change";
                return Err(Error::failed("its reviews keep failing").hint(hint));
            }
            match blocking(move || current.base(&home, baseline, last)).await? {
                Some(base) => self.review_for_gate(deadline, &call, base).await,
                None => Ok(GateReview::default()),
            }
        };
        let verdict = match review_result.await {
            Ok(GateReview { review, verdict, unseen }) => {
                ruling.review = review;
                ruling.unseen.extend(unseen);
                verdict
            }
            Err(error) => {
                ruling.unreviewed = Some(Failure::from(error).message_and_hint());
                GateVerdict::Unreviewed { block: call.block_unreviewed == Some(true) }
            }
        };
        if verdict == GateVerdict::Approved {
            conversation.baseline = Some(state.now.clone());
        }
        let decision = conversation.gate.decide(&state.tree, verdict);
        ruling.block = decision == GateDecision::Block;
        ruling.let_go = decision == GateDecision::GiveUp;
        self.save_conversation(state, name, conversation, call.env).await?;
        Ok(ruling.into())
    }

    /// Saves the conversation, and a ref that protects its baseline from `git gc`. Deletes the refs
    /// of conversations that the store has dropped.
    async fn save_conversation(
        &self,
        state: Arc<CheckoutState>,
        name: String,
        conversation: Conversation,
        env: Env,
    ) -> Result<()> {
        let root = state.root.clone();
        let ref_name = baseline_ref(&state.root, &name);
        let baseline = conversation.baseline.clone();
        let remember =
            move |store: &mut Store| store.remember(&root, &name, &conversation, clock::now());
        let forgotten = self.db.write(remember).await?;
        blocking(move || {
            let keep =
                |baseline: GateBaseline| state.checkout.repo.set_ref(&ref_name, &baseline.snapshot);
            if let Some(Err(error)) = baseline.map(keep) {
                tracing::warn!(%error, "cannot keep the gate's baseline");
            }
            let git = view::git(Some(env))?;
            for (root, name) in forgotten {
                // The checkout may be gone by now.
                if let Ok(checkout) = git.discover(root.as_ref()) {
                    checkout.repo.delete_refs(&baseline_ref(&root, &name)).ok();
                }
            }
            Ok(())
        })
        .await
    }

    /// Reviews the agent's work. An error means that the review reached no verdict.
    async fn review_for_gate(
        self: &Arc<Self>,
        deadline: tokio::time::Instant,
        call: &method::GateStop,
        base: Base,
    ) -> Result<GateReview> {
        let mut options = ReviewOptions::default();
        options.scope = Some(Scope::WorkingTree);
        options.host.clone_from(&call.host);
        let mut request = StartRequest::new(&self.home, &call.cwd, &call.env, &options)?;
        request.ulimits.clone_from(&call.ulimits);
        let (review, left_out) = self.find_or_start_review(request, options, base).await?;
        let unseen = left_out.into_iter().filter(|file| !file.why.allows_complete_review());
        let mut review_result = GateReview {
            review,
            verdict: GateVerdict::Approved,
            unseen: unseen.map(|file| file.path).collect(),
        };
        let Some(id) = review else { return Ok(review_result) };
        let mut writes = self.db.saves(Some(id));
        while self.db.read(move |store| store.summary(id)).await?.status.state != State::Done {
            if tokio::time::timeout_at(deadline, writes.changed()).await.is_err() {
                self.ask(id, Request::Cancel).await?;
                let hint = "raise `gate.timeout` and the hook's own timeout";
                return Err(Error::failed("the review took too long").hint(hint));
            }
        }
        let record = self.db.read(move |store| store.load(id)).await?.record;
        let ledger = &record.history.ledger;
        let verdict =
            record.status.outcome.and_then(|outcome| GateVerdict::of_review(outcome, ledger));
        let reason = record.status.reason.map(|reason| reason.to_string());
        review_result.verdict = verdict.ok_or_else(|| Error::failed(reason.unwrap_or_default()))?;
        Ok(review_result)
    }
}

fn baseline_ref(root: &str, conversation: &str) -> String {
    format!("refs/rlctl/gate/{}", sha256(format!("{root}\0{conversation}")))
}

impl CheckoutState {
    fn take(cwd: &Path, env: &Env) -> Result<Self> {
        let checkout = caller::git(cwd, env)?.discover(cwd)?;
        let head = checkout.head.clone().map_or_else(|| checkout.repo.empty_commit(), Ok)?;
        let Snapshot { tree, left_out: nested } = checkout.snapshot()?;
        let snapshot = checkout.repo.commit_tree(&tree, &head, "Uncommitted work")?;
        let root = checkout.root.to_string_lossy().into();
        Ok(Self { checkout, root, now: GateBaseline { head, snapshot }, tree, nested })
    }

    /// Returns the commit to compare the agent's work with, or `None` if nothing has changed since.
    ///
    /// That is `baseline`, the state at the conversation's start or last approval. Without one it
    /// is the branch's merge base. On a branch with no base it is `last.head`, which was HEAD when
    /// the gate last saw this checkout.
    fn base(
        &self,
        home: &Home,
        baseline: Option<GateBaseline>,
        last: Option<GateBaseline>,
    ) -> Result<Option<Base>> {
        let checkout = &self.checkout;
        let head = &self.now.head;
        let precedes = |a: &Sha, b: &Sha| checkout.repo.is_ancestor(a, b).unwrap_or(false);
        let request =
            StartRequest::new(home, &checkout.root, &Env::new(), &ReviewOptions::default())?;
        let project = Project::load(&request, checkout);
        let branch = project.and_then(|project| project.base).ok();
        // After a pull, rebase or branch switch, a diff from the baseline would include other
        // people's commits, so drop the baseline. Keep it, though, if the merge base now contains
        // commits that the user made after the baseline. A diff from the merge base would leave
        // those unreviewed.
        let is_outdated = |baseline: &GateBaseline| {
            branch.as_ref().is_some_and(|base| {
                let is_on_branch =
                    precedes(&base.commit, &baseline.head) && precedes(&baseline.head, head);
                !is_on_branch
                    && !checkout.has_commits_by_user(&baseline.head, &base.commit).unwrap_or(true)
            })
        };
        let exists = |commit: &Sha| checkout.repo.has_commit(commit).unwrap_or(false);
        let baseline =
            baseline.filter(|baseline| exists(&baseline.snapshot) && !is_outdated(baseline));
        let since = |commit, why: &str| Base {
            name: "the gate's baseline".into(),
            commit,
            why: why.into(),
        };
        let base = match (baseline, branch, last) {
            (Some(baseline), ..) => {
                since(baseline.snapshot, "the conversation's start or last approval")
            }
            (None, Some(branch), _) => branch,
            (None, None, Some(last)) if exists(&last.head) => {
                since(last.head, "HEAD when the gate last saw it")
            }
            _ => since(head.clone(), "HEAD"),
        };
        Ok((checkout.repo.tree_of(&base.commit)? != self.tree).then_some(base))
    }
}
