//! What a client can ask of a loop.

use std::sync::Arc;

use rlctl_engine::{Amendment, Commands, Errand, Failure, FindingId, Refusal, State, Urgency};
use rlctl_protocol::{Env, ErrorKind, LoopId, method};
use tokio::sync::oneshot;

use super::Actor;
use crate::environment::Environment;
use crate::spec::Spec;
use crate::step::Context;
use crate::{Error, Result, blocking, gc, start};

#[derive(Debug)]
pub(crate) struct Call {
    pub request: Request,
    pub reply: oneshot::Sender<Result<()>>,
}

#[derive(Debug)]
pub(crate) enum Request {
    Cancel,
    Pause(Urgency),
    Resume(Box<method::Resume>),
    Errand(Errand, Env),
    Dismiss(FindingId, String),
}

pub(super) struct Waiter {
    until: Until,
    reply: oneshot::Sender<Result<()>>,
}

enum Until {
    Saved,
    /// The loop has nothing in flight.
    Quiet,
    Errand(Option<Result<(), Failure>>),
}

impl Actor {
    pub(super) async fn handle(&mut self, Call { request, reply }: Call) {
        if self.leaving {
            return;
        }
        match self.act_on(request).await {
            Ok(until) => self.waiters.push(Waiter { until, reply }),
            Err(error) => drop(reply.send(Err(error))),
        }
    }

    pub(super) fn note_errand_result(&mut self, mut result: Option<Result<(), Failure>>) {
        for waiter in &mut self.waiters {
            if let Until::Errand(slot @ None) = &mut waiter.until {
                *slot = result.take();
            }
        }
    }

    pub(super) fn answer_waiters(&mut self, saved: &Result<()>) {
        let quiet = self.tasks.is_empty() && !self.leaving
            || matches!(self.saved.status.state, State::Paused | State::Done);
        for Waiter { until, reply } in std::mem::take(&mut self.waiters) {
            let answer = match until {
                _ if saved.is_err() => saved.clone(),
                Until::Saved => Ok(()),
                Until::Quiet if quiet => Ok(()),
                Until::Errand(Some(result)) => result.map_err(Error::from),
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
        match request {
            Request::Cancel => {
                self.engine.cancel();
                Ok(Until::Quiet)
            }
            Request::Pause(urgency) => {
                self.engine.pause(urgency).map_err(|refusal| refused("pause", id, refusal))?;
                Ok(if urgency == Urgency::Now { Until::Quiet } else { Until::Saved })
            }
            Request::Dismiss(finding, why) => {
                let result = self.engine.dismiss(finding, &why);
                result.map_err(|refusal| refused("dismiss a finding of", id, refusal))?;
                Ok(Until::Saved)
            }
            Request::Errand(errand, env) => {
                let verb = match errand {
                    Errand::Apply => "apply",
                    Errand::Undo => "undo",
                    Errand::Drop(_) => "drop a fix of",
                };
                let mut engine = self.engine.clone();
                engine.request(errand).map_err(|refusal| refused(verb, id, refusal))?;
                let spec = self.context.spec.clone();
                let environment = Environment::new(env, &spec.settings)?;
                self.switch_to(engine, spec, environment).await?;
                Ok(Until::Errand(None))
            }
            Request::Resume(resume) => self.resume(*resume).await.map(|()| Until::Saved),
        }
    }

    async fn resume(&mut self, resume: method::Resume) -> Result<()> {
        let (id, daemon) = (self.id, self.daemon.clone());
        let latest = daemon.db.read(move |store| store.summary(id)).await?.latest;
        if latest != id && self.context.spec.kind() == rlctl_protocol::Kind::Fix {
            let message =
                format!("cannot resume loop {id}: loop {latest} has taken over its branch");
            let hint = format!("see `rlctl status {latest}`, or run `rlctl start`");
            return Err(Error::new(ErrorKind::InvalidState, message).hint(hint));
        }
        let (mut spec, mut plan) = (self.context.spec.clone(), self.plan.clone());
        let home = daemon.home.clone();
        let (spec, plan, environment) = blocking(move || {
            let environment = start::amend(&home, &mut spec, &mut plan, resume)?;
            Ok((spec, plan, environment))
        })
        .await?;

        let limits = spec.settings.limits.clone();
        let (old, new) = (&self.context.spec.settings, &spec.settings);
        let commands = Commands { has_setup: new.setup.is_some(), has_check: new.check.is_some() };
        let amendment = Amendment {
            rounds_left_today: daemon.rounds_left_today(&spec.target.ledger(), &limits).await?,
            commands: (old.setup != new.setup || old.check != new.check).then_some(commands),
            limits,
        };
        let mut engine = self.engine.clone();
        engine.resume(amendment).map_err(|refusal| refused("resume", id, refusal))?;
        spec.agents.keys().for_each(|agent| daemon.admission.forget_limits(agent));
        let before = (self.plan.clone(), self.engine.clone(), self.context.clone());
        self.switch_to(engine, spec, environment).await?;
        self.plan = plan;
        self.unsaved.settings = true;

        // Saved here and now, since a new loop may have taken the branch in the meantime.
        let saved = self.save().await;
        if saved.is_err() {
            (self.plan, self.engine, self.context) = before;
        }
        saved
    }

    /// The environment reaches the disk before any step that needs it does.
    async fn switch_to(
        &mut self,
        engine: rlctl_engine::Loop,
        spec: Spec,
        environment: Environment,
    ) -> Result<()> {
        let (old, in_use) =
            (self.context.clone(), self.engine.pending().any(|step| step.action.is_run()));
        let (daemon, head) = (self.daemon.clone(), engine.book().head.commit.clone());
        let context = blocking(move || {
            gc::hold_again(&old.folders, &spec.target.git_dir, &environment.caller, &head);
            environment.save(&old.folders.environment())?;
            let context = Context::new(&daemon, old.id, spec, environment, old.git_lock.clone())?;
            Ok(if in_use { context.sharing_worktree_with(&old) } else { context })
        });
        self.context = Arc::new(context.await?);
        self.engine = engine;
        Ok(())
    }
}

fn refused(verb: &str, id: LoopId, refusal: Refusal) -> Error {
    let (kind, hint) = match &refusal {
        Refusal::NoSuchFinding(_) => {
            (ErrorKind::NotFound, format!("`rlctl result {id}` lists its findings"))
        }
        refusal => (
            ErrorKind::InvalidState,
            match refusal {
                Refusal::NotDone => {
                    format!("run `rlctl wait {id}`, or `rlctl cancel {id}` to keep what it has")
                }
                Refusal::Ended(_) => "`rlctl start` begins a new loop".into(),
                Refusal::Busy => "try again in a moment".into(),
                Refusal::Applied => format!("run `rlctl undo {id}` first"),
                Refusal::Fixed(finding) => format!("`rlctl drop {id} {finding}` removes the fix"),
                _ => format!("see `rlctl result {id}`"),
            },
        ),
    };
    Error::new(kind, format!("cannot {verb} loop {id}: {refusal}")).hint(hint)
}
