//! What a client can ask of a loop.

use std::sync::Arc;

use rlctl_engine::{
    Commands, Failure, FindingId, Fix, FixRequest, Loop, Note, Operation, OutsideFinding,
    PromptEdit, Refusal, Resolution, SettingsChange, State, Urgency,
};
use rlctl_protocol::{Env, ErrorKind, Kind, Ulimits, method};
use tokio::sync::oneshot;

use super::Actor;
use crate::environment::Environment;
use crate::error::refused;
use crate::spec::Spec;
use crate::start::RequestedChanges;
use crate::step::Context;
use crate::{Error, Result, blocking, caller, gc, start, view};

#[derive(Debug)]
pub(crate) struct Call {
    pub request: Request,
    pub reply: oneshot::Sender<Result<()>>,
}

#[derive(Debug)]
pub(crate) enum Request {
    Cancel,
    Pause(Urgency),
    Resume(Box<RequestedChanges>, Option<Resolution>),
    Edit(Box<RequestedChanges>, PromptEdit),
    /// A message from the user, which is added to the prompts of later runs.
    Steer(String),
    Attach(Env, oneshot::Sender<method::Attachment>),
    /// If the request has no resource limits, the loop keeps its own.
    Operation(Operation, Env, Option<Ulimits>),
    /// The message for the commit that the next `apply` makes.
    CommitMessage(String),
    Dismiss(FindingId, String),
    /// Dismisses a finding of a one-shot review.
    DismissOutside(OutsideFinding, String),
    Fix {
        requests: Vec<FixRequest>,
        apply: bool,
    },
    /// Has a `--follow` loop look at its branch now.
    CatchUp,
    Discard,
}

pub(super) struct Waiter {
    until: Until,
    reply: oneshot::Sender<Result<()>>,
}

enum Until {
    Saved,
    /// The loop has nothing in flight.
    NoStepsRunning,
    Operation(Option<Result<(), Failure>>),
}

impl Actor {
    pub(super) async fn handle(&mut self, Call { request, reply }: Call) {
        if self.is_stopping {
            return;
        }
        match self.act_on(request).await {
            Ok(until) => self.waiters.push(Waiter { until, reply }),
            Err(error) => drop(reply.send(Err(error))),
        }
    }

    pub(super) fn note_operation_result(&mut self, result: Option<Result<(), Failure>>) {
        let mut is_awaited = false;
        for waiter in &mut self.waiters {
            if let Until::Operation(slot @ None) = &mut waiter.until {
                slot.clone_from(&result);
                is_awaited = true;
            }
        }
        // No client waits for the answer, because the request was made to a daemon that has since
        // died.
        if !is_awaited && let Some(Err(failure)) = result {
            self.engine.note(Note::RequestFailed { failure });
        }
    }

    pub(super) fn answer_waiters(&mut self, saved: &Result<()>) {
        let is_paused_or_done = matches!(self.saved.status.state, State::Paused | State::Done);
        let is_idle = self.tasks.is_empty() && (is_paused_or_done || !self.is_stopping);
        for Waiter { until, reply } in std::mem::take(&mut self.waiters) {
            let answer = match until {
                _ if saved.is_err() => saved.clone(),
                Until::Saved => Ok(()),
                Until::NoStepsRunning if is_idle => Ok(()),
                Until::Operation(Some(result)) => result.map_err(Error::from),
                until => {
                    self.waiters.push(Waiter { until, reply });
                    continue;
                }
            };
            reply.send(answer).ok();
        }
    }

    async fn act_on(&mut self, request: Request) -> Result<Until> {
        let id = self.id;
        let is_allowed_while_attached =
            matches!(request, Request::Pause(_) | Request::Edit(..) | Request::Steer(_));
        if !is_allowed_while_attached
            && self.engine.is_attached()
            && self.context.is_user_attached()
        {
            let hint = "leave the conversation first";
            return Err(Error::new(
                ErrorKind::InvalidState,
                format!("you are attached to loop {id}"),
            )
            .hint(hint));
        }
        match request {
            Request::Cancel => {
                self.engine.cancel();
                return Ok(Until::NoStepsRunning);
            }
            Request::Pause(urgency) => {
                let was_waiting = self.engine.status().state == State::Waiting;
                self.engine.pause(urgency).map_err(|refusal| refused("pause", id, refusal))?;
                // If the pause interrupted a wait, there is no run to finish first.
                let is_cut_short = was_waiting && self.engine.status().state != State::Waiting;
                if urgency == Urgency::Now || is_cut_short {
                    return Ok(Until::NoStepsRunning);
                }
            }
            Request::Steer(text) => {
                self.engine.steer(text).map_err(|refusal| refused("steer", id, refusal))?
            }
            Request::CommitMessage(message) => {
                let result = self.engine.set_commit_message(message);
                let hint = "leave out `-m`";
                result.map_err(|refusal| refused("apply", id, refusal).hint(hint))?;
            }
            Request::Dismiss(finding, why) => {
                let result = self.engine.dismiss(finding, &why);
                result.map_err(|refusal| refused("dismiss a finding of", id, refusal))?;
            }
            Request::DismissOutside(finding, why) => {
                let result = self.engine.dismiss_outside(finding, &why);
                result.map_err(|refusal| refused("dismiss a finding of", id, refusal))?;
            }
            Request::Fix { requests, apply } => {
                let refuse = |refusal| refused("fix a finding of", id, refusal);
                let mut engine = self.engine.clone();
                if engine.is_between_passes() {
                    engine.begin_pass(self.pass_settings().await?).map_err(refuse)?;
                }
                engine.request_fixes(requests, apply).map_err(refuse)?;
                self.plan.requested = start::requested_findings(engine.history());
                self.unsaved.has_new_settings = true;
                self.engine = engine;
            }
            Request::CatchUp => self.begin_pass_if_stale().await?,
            Request::Discard => {
                self.refuse_if_taken_over("discard", None).await?;
                self.engine.discard().map_err(|refusal| refused("discard", id, refusal))?
            }
            // The same operation is already queued, as when a client repeats its request after a
            // daemon crash.
            Request::Operation(operation, ..) if self.engine.is_doing(operation) => {
                return Ok(Until::Operation(None));
            }
            Request::Operation(operation, env, ulimits) => {
                let verb = match operation {
                    Operation::Apply => "apply",
                    Operation::Undo => "undo",
                    Operation::Push => "push",
                    Operation::Comment => "comment for",
                    Operation::Drop(_) => "drop a fix of",
                    Operation::Detach => "detach from",
                };
                self.follow_rename(Some(env.clone())).await?;
                if operation == Operation::Comment {
                    self.require_latest(verb).await?;
                }
                if let Operation::Drop(finding) = operation {
                    self.refuse_if_taken_over(verb, Some(finding)).await?;
                }
                if !matches!(operation, Operation::Comment | Operation::Detach) {
                    self.correct_deliveries(&env).await?;
                }
                let mut engine = self.engine.clone();
                engine.request(operation).map_err(|refusal| match refusal {
                    Refusal::NotDone if self.saved.status.state == State::Paused => {
                        refused(verb, id, refusal).hint(format!(
                            "run `rlctl resume {id}`, or `rlctl cancel {id}` to end it and keep its work so far"
                        ))
                    }
                    _ => refused(verb, id, refusal),
                })?;
                // A loop that follows its branch keeps the environment that its agents need.
                if engine.history().is_following {
                    self.engine = engine;
                    self.sync_delivery_setting()?;
                } else {
                    self.replace_engine_and_env(engine, env, ulimits).await?;
                }
                return Ok(Until::Operation(None));
            }
            Request::Attach(env, reply) => drop(reply.send(self.attach(env).await?)),
            Request::Resume(changes, resolution) => {
                self.follow_rename(Some(changes.env.clone())).await?;
                self.require_latest("resume").await?;
                self.correct_deliveries(&changes.env).await?;
                self.amend(*changes, "resume", true, |engine, change| {
                    engine.resume(change, resolution)
                })
                .await?;
                let agents = self.context.spec.agents.keys();
                agents.for_each(|agent| self.daemon.admission.forget_limits(agent));
            }
            Request::Edit(changes, edit) => {
                self.amend(*changes, "edit", false, |engine, change| engine.edit(change, edit))
                    .await?;
            }
        }
        Ok(Until::Saved)
    }

    async fn attach(&mut self, env: Env) -> Result<method::Attachment> {
        let mut engine = self.engine.clone();
        let was_attached = self.engine.is_attached();
        engine.attach().map_err(|refusal| refused("attach to", self.id, refusal))?;
        self.replace_engine_and_env(self.engine.clone(), env, None).await?;
        // If the last attached client was killed, the worktree still holds the user's changes.
        if !was_attached {
            self.context.reset_worktree(engine.history()).await?;
        }
        let session = engine
            .history()
            .prompt_state
            .as_ref()
            .and_then(|prompt_state| prompt_state.session.clone());
        let attachment = self.context.clone().conversation(session).await?;
        self.engine = engine;
        Ok(attachment)
    }

    /// Asks git which of the loop's applied work is still in the user's code, and updates the
    /// engine. The user may have reverted it or merged it by hand.
    async fn correct_deliveries(&mut self, env: &Env) -> Result<()> {
        if self.engine.is_busy() {
            return Ok(());
        }
        let id = self.id;
        let env = env.clone();
        let history = self.engine.history().clone();
        let summary = self.daemon.db.read(move |store| store.summary(id)).await?;
        let git_dir = self.context.spec.target.git_dir.clone();
        let found = blocking(move || {
            // First recover from any interrupted apply or undo, or git would compare half-written
            // files.
            view::git(Some(env.clone()))?.open(&git_dir).recover_writes()?;
            Ok(view::find_deliveries(&summary, &history, env))
        });
        if let Some(found) = found.await? {
            self.engine.correct_deliveries(found.remaining, found.are_complete);
        }
        Ok(())
    }

    /// Fails if a later fix loop has started on the branch, since only one may add to its ledger.
    async fn require_latest(&self, verb: &str) -> Result<()> {
        let id = self.id;
        let latest = self.daemon.db.read(move |store| store.summary(id)).await?.latest;
        if latest == id || self.context.spec.kind() != Kind::Fix {
            return Ok(());
        }
        let message = format!("cannot {verb} loop {id}: loop {latest} has taken over its branch");
        let hint = format!("see `rlctl status {latest}`, or run `rlctl start`");
        Err(Error::new(ErrorKind::InvalidState, message).hint(hint))
    }

    /// Fails if the branch's latest loop has started from this loop's fix of `finding`, or with
    /// `None` from any of its fixes. A change to this loop would not reach that copy.
    async fn refuse_if_taken_over(&self, verb: &str, finding: Option<FindingId>) -> Result<()> {
        let id = self.id;
        let read = self.daemon.db.read(move |store| {
            let latest = store.summary(id)?.latest;
            Ok((latest, store.history(latest)?))
        });
        let (latest, history) = read.await?;
        let own_fixes = &self.engine.history().fixes;
        let is_copy = |fix: &Fix| {
            fix.round == 0
                && finding.is_none_or(|finding| finding == fix.finding)
                && own_fixes.iter().any(|own| own.finding == fix.finding)
        };
        if latest == id || history.is_discarded || !history.all_fixes().iter().any(is_copy) {
            return Ok(());
        }
        let message = format!("cannot {verb} loop {id}: loop {latest} has taken over its fixes");
        Err(Error::new(ErrorKind::InvalidState, message)
            .hint(format!("name loop {latest} instead")))
    }

    /// Applies changed settings. The loop takes the caller's environment only if `takes_callers_env` is set.
    async fn amend(
        &mut self,
        mut changes: RequestedChanges,
        verb: &str,
        takes_callers_env: bool,
        request: impl FnOnce(&mut Loop, SettingsChange) -> Result<(), Refusal>,
    ) -> Result<()> {
        caller::refuse_nested(&changes.env)?;
        if let Some(own) = self.context.caller().filter(|_| !takes_callers_env) {
            changes.env.clone_from(own);
        }
        let mut spec = self.context.spec.clone();
        let mut plan = self.plan.clone();
        let home = self.daemon.home.clone();
        let (spec, mut plan, environment) = blocking(move || {
            let environment = start::amend(&home, &mut spec, &mut plan, changes)?;
            Ok((spec, plan, environment))
        })
        .await?;

        let limits = spec.settings.limits.clone();
        let old = &self.context.spec.settings;
        let new = &spec.settings;
        let commands = Commands { has_setup: new.has_setup(), has_check: new.has_check() };
        let change = SettingsChange {
            rounds_left_today: self
                .daemon
                .rounds_left_today(&spec.target.ledger(), &limits)
                .await?,
            commands: (old.setup != new.setup
                || old.check != new.check
                || old.packages != new.packages)
                .then_some(commands),
            limits,
        };
        let mut engine = self.engine.clone();
        request(&mut engine, change).map_err(|refusal| refused(verb, self.id, refusal))?;
        if let Some(prompt_state) =
            engine.history().prompt_state.as_ref().filter(|_| spec.kind() != Kind::Queue)
        {
            start::describe_prompts(
                &mut plan,
                &prompt_state.prompt_kind,
                prompt_state.prompts.front(),
            );
        }
        let old_plan = self.plan.clone();
        let old_engine = self.engine.clone();
        let old_context = self.context.clone();
        self.switch_to(engine, spec, environment).await?;
        self.plan = plan;
        self.unsaved.has_new_settings = true;

        // Saved before replying, since the save fails if a new loop has started on the branch
        // meanwhile.
        let saved = self.save().await;
        if saved.is_err() {
            self.plan = old_plan;
            self.engine = old_engine;
            self.context = old_context;
        }
        saved
    }

    async fn replace_engine_and_env(
        &mut self,
        engine: Loop,
        env: Env,
        ulimits: Option<Ulimits>,
    ) -> Result<()> {
        let spec = self.context.spec.clone();
        // A stored spec lacks the agents' variables, so they come from the old environment.
        let agents = self.context.environment.agents.clone();
        let environment = Environment { ulimits, agents, ..Environment::new(env, &spec.settings)? };
        self.switch_to(engine, spec, environment).await
    }

    /// Replaces the loop's spec and environment, and writes the environment before any step needs
    /// it.
    async fn switch_to(
        &mut self,
        engine: Loop,
        spec: Spec,
        mut environment: Environment,
    ) -> Result<()> {
        environment.ulimits.get_or_insert_with(|| self.context.ulimits());
        let old = self.context.clone();
        let in_use = self.engine.pending().any(|step| step.action.runs_in_worktree());
        let daemon = self.daemon.clone();
        let head = engine.history().head.commit.clone();
        let context = blocking(move || {
            gc::restore_head_ref(&old.folders, &spec.target.git_dir, &environment.caller, &head);
            environment.project = crate::agent_settings::of_loop(
                &environment.caller,
                &spec.target,
                &spec.settings.copy,
            )?;
            environment.save(&old.folders.environment())?;
            let context = Context::new(&daemon, old.id, spec, environment, old.git_lock.clone())?;
            Ok(if in_use { context.sharing_worktree_with(&old) } else { context })
        });
        self.context = Arc::new(context.await?);
        self.engine = engine;
        Ok(())
    }
}
