//! `rlctl fix`: hands the user's findings to the branch's fix loop, or starts a loop for them.

use std::path::PathBuf;
use std::sync::Arc;

use rlctl_engine::{FindingId, FixRequest, Refusal};
use rlctl_git::Checkout;
use rlctl_protocol::{Command, ErrorKind, FixOptions, Kind, LoopId, Scope, method};
use rlctl_store::{Filter, LedgerName};
use serde_json::{Value, json};

use super::handover::{EarlierLoop, Requests};
use super::{StartRequest, Started, validate_text};
use crate::actor::Request;
use crate::error::refused;
use crate::view::finding_id;
use crate::{Daemon, Error, Result, blocking, branch, caller, outside};

/// The options of the earlier loop or review that a new loop does not repeat.
const DROPPED_OPTIONS: [&str; 18] = [
    "artifacts",
    "ask",
    "comment",
    "context",
    "counter",
    "deliver",
    "findings",
    "follow",
    "fresh",
    "host",
    "inline",
    "limits",
    "no_fix",
    "pin",
    "question",
    "scope",
    "threads",
    "until_green",
];

impl Daemon {
    /// Returns the loop that makes the fixes.
    pub async fn fix(self: &Arc<Self>, call: method::FixFindings) -> Result<LoopId> {
        if let Some(id) = self.loop_for_request_id(&call.request_id).await? {
            return Ok(id);
        }
        let ids = named_findings(&call)?;
        let (source, checkout) = self.find_source(&call).await?;
        let ledger = match &source {
            Some(source) => source.spec.target.ledger(),
            None => ledger_at(&checkout),
        };

        let (call, source, checkout, requests) = blocking(move || {
            let requests = requests(&call, ids, source.as_ref(), &checkout)?;
            Ok((call, source, checkout, requests))
        })
        .await?;

        let apply = call.apply == Some(true);
        if let Some(live) = self.db.read(move |store| store.live_loop(&ledger)).await? {
            if call.options.is_some() {
                let message = format!(
                    "loop {live} is on this branch, and makes the fixes with its own settings"
                );
                let hint =
                    format!("leave out the options, or change them with `rlctl edit {live}`");
                return Err(Error::new(ErrorKind::BranchBusy, message).hint(hint));
            }
            self.ask(live, Request::Fix { requests, apply }).await?;
            return Ok(live);
        }

        let requests = Requests {
            source: source.as_ref().map(|source| source.summary.id),
            findings: requests,
            requirements: source
                .iter()
                .flat_map(|source| source.spec.requirements.clone())
                .collect(),
        };
        let home = self.home.clone();
        let (request, options) = blocking(move || {
            let (cwd, mut options) = match &source {
                Some(source) => repeat_options(source, &checkout)?,
                None => (call.cwd.clone(), json!({})),
            };
            if let (Some(options), Value::Object(given)) =
                (options.as_object_mut(), json!(call.options))
            {
                options.extend(given);
            }
            if apply {
                options["deliver"] = json!("apply");
            }
            let options: FixOptions = serde_json::from_value(options)?;
            let request = StartRequest::new(&home, &cwd, &call.env, &options)?;
            Ok((StartRequest { id: call.request_id, ulimits: call.ulimits, ..request }, options))
        })
        .await?;
        let (Started::New(id) | Started::Stored { id, .. }) =
            self.start_fix(request, options, Some(requests)).await?;
        Ok(id)
    }

    /// The loop that the findings come from, if there is one, and the checkout to work from.
    async fn find_source(
        &self,
        call: &method::FixFindings,
    ) -> Result<(Option<EarlierLoop>, Checkout)> {
        let cwd = match call.id {
            Some(id) => {
                let summary = self.db.read(move |store| store.summary(id)).await?;
                // The worktree in which the loop started may have been removed.
                let own = PathBuf::from(summary.checkout);
                if own.is_dir() { own } else { summary.repo.map_or(own, Into::into) }
            }
            None => call.cwd.clone(),
        };
        let env = call.env.clone();
        let checkout = blocking(move || Ok(caller::git(&cwd, &env)?.discover(&cwd)?)).await?;
        let repo_name = checkout.repo.main_worktree().to_string_lossy();
        branch::follow_renames(&self.db, checkout.repo.clone(), &repo_name).await?;

        let id = call.id;
        // A finding of the user's own is fixed with the settings of the last fix loop.
        let kinds =
            if call.findings.is_some() { vec![Kind::Fix, Kind::Review] } else { vec![Kind::Fix] };
        let latest = Filter {
            ledger: Some(ledger_at(&checkout)),
            kinds: Some(kinds),
            limit: 1,
            ..Filter::default()
        };
        let read = self.db.read(move |store| {
            let summary = match id {
                Some(id) => Some(store.summary(id)?),
                None => store.list(&latest)?.pop(),
            };
            let with_ledger = |summary: rlctl_store::Summary| {
                Ok((store.ledger_of(summary.id)?, EarlierLoop::read(store, summary)?))
            };
            summary.map(with_ledger).transpose()
        });
        let Some((ledger, source)) = read.await? else { return Ok((None, checkout)) };
        let id = source.summary.id;
        if !matches!(source.summary.kind, Kind::Fix | Kind::Review) {
            return Err(refused("fix a finding of", id, Refusal::WrongKind));
        }
        if ledger != source.spec.target.ledger() {
            let message = format!("loop {id} was about an earlier branch of the same name");
            return Err(Error::new(ErrorKind::InvalidState, message).hint("run `rlctl start`"));
        }
        Ok((Some(source), checkout))
    }
}

fn ledger_at(checkout: &Checkout) -> LedgerName {
    let repo = checkout.repo.main_worktree().to_string_lossy();
    LedgerName::new(&repo, checkout.branch.as_deref(), &checkout.root.to_string_lossy())
}

/// The ids that the call names. Fails if its params do not add up to a request.
fn named_findings(call: &method::FixFindings) -> Result<Vec<FindingId>> {
    let ids =
        call.findings.iter().flatten().map(|id| finding_id(id)).collect::<Result<Vec<_>>>()?;
    if ids.is_empty() && call.text.is_none() {
        return Err(Error::invalid("there is nothing to fix")
            .hint("name a finding such as F3, or describe one with `--finding TEXT`"));
    }
    if (call.file.is_some() && call.text.is_none()) || (call.line.is_some() && call.file.is_none())
    {
        return Err(Error::invalid("`line` needs `file`, and `file` needs `text`"));
    }
    Ok(ids)
}

fn requests(
    call: &method::FixFindings,
    ids: Vec<FindingId>,
    source: Option<&EarlierLoop>,
    checkout: &Checkout,
) -> Result<Vec<FixRequest>> {
    let mut requests = Vec::new();
    for id in ids {
        let EarlierLoop { summary, history, .. } = source.ok_or_else(|| {
            Error::new(
                ErrorKind::NotFound,
                format!("this branch has no loop or review, and so no {id}"),
            )
            .hint("run `rlctl review` first, or describe the problem with `--finding TEXT`")
        })?;
        requests.push(match (&summary.kind, history.ledger.get(id)) {
            (Kind::Review, Some(finding)) => FixRequest::FromReview(outside::from_review(
                &checkout.repo,
                &summary.head,
                finding.clone(),
            )),
            (Kind::Review, None) => {
                return Err(refused("fix a finding of", summary.id, Refusal::NoSuchFinding(id)));
            }
            _ => FixRequest::Known(id),
        });
    }
    if let Some(text) = &call.text {
        let text = validate_text("finding", text)?;
        let path = call.file.as_ref().map(|file| call.cwd.join(file));
        let place = path.as_deref().map(|path| (path, call.line));
        let finding = outside::from_user(&text, &checkout.root, checkout.require_head()?, place)?;
        requests.push(FixRequest::Own(finding));
    }
    Ok(requests)
}

/// The folder and the options with which to start a loop on the same code as `source`.
fn repeat_options(source: &EarlierLoop, checkout: &Checkout) -> Result<(PathBuf, Value)> {
    let spec = &source.spec;
    let mut options = spec.options.as_object().cloned().unwrap_or_default();
    options.retain(|name, _| !DROPPED_OPTIONS.contains(&name.as_str()));
    let mut options = Value::Object(options);
    if spec.kind() == Kind::Fix {
        // `resume` and `edit` may have replaced these, unless the packages still have theirs.
        let packages = spec.settings.packages.values();
        let commands = [
            (
                "check",
                &spec.settings.check,
                packages.clone().any(|package| package.check.is_some()),
            ),
            (
                "setup",
                &spec.settings.setup,
                packages.clone().any(|package| package.setup.is_some()),
            ),
        ];
        for (name, line, is_in_packages) in commands {
            if let Some(line) = line.as_ref().filter(|_| !is_in_packages) {
                options[name] = json!(Command::Line(line.clone()));
            }
        }
    }
    // The user may have committed the files since.
    if spec.target.uncommitted && !checkout.uncommitted()?.is_empty() {
        options["scope"] = json!(Scope::WorkingTree);
    }
    if spec.fetched_pull_request().is_none() {
        options["branch"] = json!(spec.target.branch);
    }
    let folder = spec.target.start_folder.clone().filter(|folder| folder.is_dir());
    Ok((folder.unwrap_or_else(|| checkout.root.clone()), options))
}
