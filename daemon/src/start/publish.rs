//! Checks that a new loop will be able to apply, push and comment as its settings say.

use rlctl_config::Deliver;
use rlctl_engine::Mode;

use super::StartRequest;
use super::pending::{PendingLoop, describe_settings};
use crate::forge::{Forges, name_of};

use crate::{Error, Result};

impl PendingLoop {
    /// A flag that cannot be honoured is refused. A config setting is turned off, with a warning.
    pub fn check_publishing(mut self, request: &StartRequest) -> Result<Self> {
        let options = &request.options;
        let asks_delivery = options.deliver.is_some() || options.until_green;
        let asks_comment = options.comment.is_some() || options.inline;
        let Self { spec, plan, environment, repo, .. } = &mut self;
        if options.inline && !spec.publish_options().comment {
            return Err(Error::invalid("`--inline` needs `--comment`"));
        }
        if options.until_green && spec.settings.deliver != Deliver::Push {
            return Err(Error::invalid(
                "`--until-green` has to push, since CI runs only on what is pushed",
            )
            .hint("add `--push`"));
        }
        if options.until_green && spec.lacks_check {
            return Err(Error::invalid(
                "`--until-green` has to push, and with no check nothing is pushed",
            )
            .hint("name one with `--check`, or give `--no-check` to push unchecked fixes"));
        }
        let mut refuse_or_warn = |is_asked: bool, what: &str, error: Error| {
            plan.warnings.push(format!("{what}: {error}"));
            if is_asked { Err(error) } else { Ok(()) }
        };
        let mut destination = None;
        if spec.settings.deliver == Deliver::Push || spec.settings.comment {
            let forges = Forges::load(&request.home, repo, &environment.caller)?;
            match (spec.settings.deliver, forges.destination(spec)) {
                (Deliver::Push, Ok(to)) => destination = Some(to),
                (Deliver::Push, Err(error)) => {
                    refuse_or_warn(asks_delivery, "nothing will be pushed", error)?;
                    spec.settings.deliver = Deliver::Keep;
                }
                _ => {}
            }
            if spec.settings.comment
                && let Err(error) = forges.pull_request_lookup(spec)
            {
                refuse_or_warn(asks_comment, "no comment will be posted", error)?;
                spec.settings.comment = false;
            }
        }
        if spec.settings.deliver == Deliver::Apply && spec.fetched_pull_request().is_some() {
            let error = Error::invalid("a `--pr` loop has no local branch to apply its work to");
            refuse_or_warn(asks_delivery, "nothing will be applied", error.hint("use `--push`"))?;
            spec.settings.deliver = Deliver::Keep;
        }
        let only_reviews = spec.fix_settings().is_some_and(|fix| fix.mode == Mode::NoFix);
        if let Some(to) = destination.filter(|_| !only_reviews) {
            plan.push_to = Some(name_of(&to, &environment.caller));
            let has_start =
                |tip| repo.is_ancestor(&spec.target.start.commit, &tip).unwrap_or(false);
            spec.is_ahead = spec.fetched_pull_request().is_none()
                && !repo.remote_tracking_tip(&to).ok().flatten().is_some_and(has_start);
            if spec.lacks_check {
                let warning = "with no check, the work will wait for `rlctl push`; name one with \
                               `--check`, or give `--no-check` to push it unchecked";
                plan.warnings.push(warning.into());
            }
        }
        describe_settings(plan, spec);
        Ok(self)
    }
}
