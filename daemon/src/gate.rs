//! The Stop gate: finds what an agent has changed, has it reviewed, and asks the engine.

use std::path::Path;
use std::sync::Arc;

use rlctl_engine::{Case, Passage, Sha};
use rlctl_git::{Base, Checkout};
use rlctl_protocol::method::{self, Ruling};
use rlctl_protocol::review::sha256;
use rlctl_protocol::{Env, Home, LoopId, Outcome, ReviewOptions, Scope, State, parts};
use rlctl_store::Baseline;

use crate::actor::Request;
use crate::{Daemon, Error, Project, Result, blocking, clock, start};

/// A checkout as it is now.
struct Sight {
    checkout: Checkout,
    root: String,
    now: Baseline,
    tree: Sha,
}

impl Daemon {
    /// Notes the state that a conversation begins in, unless it is known already.
    pub async fn gate_begin(&self, call: method::GateBegin) -> Result<()> {
        let name = sha256(&call.conversation);
        let Sight { root, now, .. } = blocking(move || Sight::take(&call.cwd, &call.env)).await?;
        let remember = move |store: &mut rlctl_store::Store| {
            let mut conversation = store.conversation(&root, &name)?;
            // One that is resumed or compacted begins again, and its work still awaits review.
            if conversation.baseline.is_none() || call.conversation.is_empty() {
                conversation.baseline = Some(now);
            }
            store.remember(&root, &name, &conversation, clock::now())
        };
        self.db.write(remember).await
    }

    pub async fn gate_stop(self: &Arc<Self>, call: method::GateStop) -> Result<Ruling> {
        let timeout = rlctl_config::parse_duration(call.timeout.as_deref().unwrap_or("9m"));
        let deadline = tokio::time::Instant::now() + timeout.map_err(Error::invalid)?;
        let (cwd, env, name) = (call.cwd.clone(), call.env.clone(), sha256(&call.conversation));
        let sight = Arc::new(blocking(move || Sight::take(&cwd, &env)).await?);
        let key = (sight.root.clone(), name.clone());
        let (mut conversation, last) = self
            .db
            .read(move |store| {
                Ok((store.conversation(&key.0, &key.1)?, store.last_baseline(&key.0)?))
            })
            .await?;
        if conversation.gate.is_settled(&sight.tree) {
            return Ok(ruling(Passage::Allow, None, None));
        }

        let (home, seen, own) = (self.home.clone(), sight.clone(), conversation.baseline.clone());
        let reviewed = async {
            match blocking(move || seen.base(&home, own, last)).await? {
                Some(base) => self.review_by(deadline, &call, base).await.map(Some),
                None => Ok(None),
            }
        };
        let block = call.block_unreviewed == Some(true);
        let (id, case, unreviewed) = match reviewed.await {
            Ok(None) => (None, Case::Approved, None),
            Ok(Some((id, case))) => (Some(id), case, None),
            Err(error) => (
                None,
                Case::Unreviewed { block },
                Some(rlctl_engine::Failure::from(error).with_cure()),
            ),
        };
        if case == Case::Approved {
            conversation.baseline = Some(sight.now.clone());
        }
        let passage = conversation.gate.rule(&sight.tree, case);
        self.db
            .write(move |store| store.remember(&sight.root, &name, &conversation, clock::now()))
            .await?;
        Ok(ruling(passage, id, unreviewed))
    }

    /// An error means that no review could be had.
    async fn review_by(
        self: &Arc<Self>,
        deadline: tokio::time::Instant,
        call: &method::GateStop,
        base: Base,
    ) -> Result<(LoopId, Case)> {
        let mut options = ReviewOptions::default();
        (options.scope, options.host) = (Some(Scope::WorkingTree), call.host.clone());
        let id = self.review_once(call.cwd.clone(), call.env.clone(), options, base).await?;
        let mut writes = self.db.writes();
        while self.db.read(move |store| store.summary(id)).await?.wire.state != State::Done {
            if tokio::time::timeout_at(deadline, writes.changed()).await.is_err() {
                self.ask(id, Request::Cancel).await?;
                let hint = "raise `gate.timeout` and the hook's own timeout".to_owned();
                return Err(Error::failed("the review took too long").hint(hint));
            }
        }
        let (it, saved) =
            self.db.read(move |store| Ok((store.summary(id)?.wire, store.load(id)?))).await?;
        let findings = saved.account.book.ledger;
        let blocking = findings.iter().any(|finding| finding.status.blocks());
        let cited = findings.iter().filter(|finding| finding.status.blocks() == blocking);
        match it.outcome {
            Some(Outcome::Approved) => Ok((id, Case::Approved)),
            Some(
                Outcome::ChangesRequested | Outcome::Unresolved | Outcome::InvalidReviewEvidence,
            ) => Ok((id, Case::Objected(cited.map(|finding| finding.claim.clone()).collect()))),
            _ => Err(Error::failed(it.reason.unwrap_or_default())),
        }
    }
}

impl Sight {
    fn take(cwd: &Path, env: &Env) -> Result<Self> {
        let checkout = start::git(cwd, env)?.discover(cwd)?;
        let (head, tree) = (checkout.require_head()?.clone(), checkout.snapshot()?.tree);
        let snapshot = checkout.repo.commit_tree(&tree, &head, "Uncommitted work")?;
        let root = checkout.root.to_string_lossy().into();
        Ok(Self { checkout, root, now: Baseline { head, snapshot }, tree })
    }

    /// What the agent's work is measured from, or `None` if nothing has changed since.
    ///
    /// That is the conversation's `own` baseline. Without one it is where the branch began, or on
    /// a branch with no base, HEAD when the gate `last` saw this checkout.
    fn base(
        &self,
        home: &Home,
        own: Option<Baseline>,
        last: Option<Baseline>,
    ) -> Result<Option<Base>> {
        let (repo, head) = (&self.checkout.repo, &self.now.head);
        let precedes = |a: &Sha, b: &Sha| repo.is_ancestor(a, b).unwrap_or(false);
        let project =
            Project::load(home, &self.checkout.root, &self.checkout, &Default::default())?;
        let branch = project.base.ok();
        // After a rebase or a merge of the trunk, other people's work lies beyond the baseline.
        let has_pulled = |own: &Baseline| {
            branch
                .as_ref()
                .is_some_and(|base| !precedes(&base.commit, &own.head) && !self.is_trunk(base))
        };
        let own = own.filter(|own| precedes(&own.head, head) && !has_pulled(own));
        let own = own.filter(|own| repo.tree_of(&own.snapshot).is_ok());
        let since = |commit, why: &str| Base {
            name: "the gate's baseline".into(),
            commit,
            why: why.into(),
        };
        let base = match (own, branch, last.filter(|last| precedes(&last.head, head))) {
            (Some(own), ..) => since(own.snapshot, "the conversation's start or last approval"),
            (None, Some(branch), _) => branch,
            (None, None, Some(last)) => since(last.head, "HEAD when the gate last saw it"),
            (None, None, None) => since(head.clone(), "HEAD"),
        };
        Ok((repo.tree_of(&base.commit)? != self.tree).then_some(base))
    }

    /// Whether the base is this very branch's upstream, which the agent's own push moves.
    fn is_trunk(&self, base: &Base) -> bool {
        let branch = self.checkout.branch.as_deref();
        branch
            .is_some_and(|branch| base.name.split_once('/').is_some_and(|(_, name)| name == branch))
    }
}

fn ruling(passage: Passage, review: Option<LoopId>, unreviewed: Option<String>) -> Ruling {
    let (block, let_go) = (passage == Passage::Block, passage == Passage::LetGo);
    parts::Ruling { block, let_go, review, unreviewed }.into()
}
