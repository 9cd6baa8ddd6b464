//! What is saved can be loaded again, and is sent to clients.

use std::time::Duration;

use rlctl_engine::{
    Anchor, Archived, BranchMove, Category, CaughtUp, CheckStatus, Claim, CommandResult, Cost,
    Delivery, EditedTests, Finding, FindingId, FindingStatus, Fix, History, Ledger, LeftOut,
    LeftOutReason, Note, Outcome, Pause, Phase, PostedComment, PromptKind, PromptState, Published,
    Pushed, Reason, ReviewRecord, ReviewedCommit, Revision, Round, Rule, Severity, Sha, State,
    Status, Steer, StepKey, Turn, Usd, Verdict, Verification,
};
use rlctl_protocol::{EventData, Kind, LoopId, Plan};
use rlctl_store::{Change, LedgerName, LoopRecord, NewLoop, Store};
use tempfile::TempDir;

#[test]
fn a_full_history_and_status_load_as_they_were_saved() {
    let fixture = Fixture::with(&full_record());

    assert_eq!(fixture.store.load(fixture.id).unwrap().record, full_record());
}

#[test]
fn items_removed_from_the_history_do_not_load_again() {
    let mut fixture = Fixture::with(&full_record());
    let mut shorter = full_record();
    shorter.history.rounds.pop();
    shorter.history.fixes.pop();
    shorter.history.notes.pop();
    shorter.history.deliveries.clear();
    shorter.history.left_out.clear();

    fixture.save(&full_record(), &shorter);

    assert_eq!(fixture.store.load(fixture.id).unwrap().record, shorter);
}

#[test]
fn archived_notes_are_in_the_result_but_are_not_loaded() {
    let mut fixture = Fixture::with(&full_record());
    let mut archived = full_record();
    archived.history.notes.remove(0);
    archived.history.archived.notes = 1;

    fixture.save(&full_record(), &archived);

    assert_eq!(fixture.store.load(fixture.id).unwrap().record, archived);
    assert_eq!(fixture.store.result(fixture.id).unwrap().1.notes, ["first", "second"]);
}

#[test]
fn a_note_that_moves_up_is_not_announced_again() {
    let mut fixture = Fixture::with(&full_record());
    let mut changed = full_record();
    changed.history.notes = vec![warning("second"), warning("third")];

    fixture.save(&full_record(), &changed);

    let announced = fixture.events().into_iter().filter_map(|event| match event {
        EventData::Note(text) => Some(text),
        _ => None,
    });
    assert_eq!(announced.collect::<Vec<_>>(), ["first", "second", "third"]);
    assert_eq!(fixture.store.result(fixture.id).unwrap().1.notes, ["second", "third"]);
}

#[test]
fn events_describe_a_finding_and_a_round_as_the_result_does() {
    let fixture = Fixture::with(&full_record());

    let (_, result) = fixture.store.result(fixture.id).unwrap();

    assert!(result.findings[0].proven);
    assert!(fixture.events().contains(&EventData::Finding(result.findings[0].clone().into())));
    assert!(fixture.events().contains(&EventData::Round(result.rounds[1].clone().into())));
}

#[test]
fn only_the_fixes_after_the_last_reviewed_commit_are_unreviewed() {
    let fixture = Fixture::with(&full_record());

    let (_, result) = fixture.store.result(fixture.id).unwrap();

    let unreviewed: Vec<_> = result.fixes.iter().map(|fix| fix.unreviewed).collect();
    assert_eq!(unreviewed, [false, false, true]);
}

/// A new database that holds one fix loop.
struct Fixture {
    store: Store,
    id: LoopId,
    _folder: TempDir,
}

impl Fixture {
    fn with(record: &LoopRecord) -> Self {
        let folder = TempDir::new().unwrap();
        let mut store = Store::open(&folder.path().join("rlctl.db")).unwrap();
        let new = NewLoop {
            uuid: "uuid".into(),
            request_id: None,
            kind: Kind::Fix,
            ledger: LedgerName::new("/repo", Some("feat"), "/repo"),
            repo: Some("/repo".into()),
            git_dir: "/repo/.git".into(),
            checkout: "/repo".into(),
            branch: Some("feat".into()),
            base: sha(0),
            start: revision(1),
            digest: None,
            replaces: None,
        };
        let id = store.create(&new, &change(None, record)).unwrap();
        Self { store, id, _folder: folder }
    }

    fn save(&mut self, before: &LoopRecord, after: &LoopRecord) {
        self.store.save(self.id, &change(Some(before), after)).unwrap();
    }

    fn events(&self) -> Vec<EventData> {
        let events = self.store.events_after(Some(self.id), 0).unwrap();
        events.iter().map(|event| event.parsed().unwrap()).collect()
    }
}

fn change(before: Option<&LoopRecord>, after: &LoopRecord) -> Change {
    Change {
        now: 1000,
        before: before.cloned(),
        after: after.clone(),
        checkpoint: "{}".into(),
        durable: false,
        busy: false,
        last_key: StepKey(0),
        runs: Vec::new(),
        settings: Some(("{}".into(), Plan::default())),
    }
}

/// Sets every stored field, even those that no real loop has at the same time.
fn full_record() -> LoopRecord {
    let status = Status {
        state: State::Paused,
        phase: Some(Phase::Verify),
        outcome: Some(Outcome::Stalled),
        pause: Some(Pause::NoProgress),
        reason: Some(Reason::NoProgress { rounds: 3, cause: Some("the check fails".into()) }),
        waiting_until: Some(2000),
        cost: Cost::estimate(Usd::from_cents(125)),
        running_time: Duration::from_millis(4500),
    };
    let queue = PromptKind::Queue { repeat: true };
    let history = History {
        head: revision(4),
        check: CheckStatus::Flaky,
        ledger: Ledger::new(vec![finding()]),
        rounds: vec![round(1, sha(1), None), round(2, sha(3), Some(turn()))],
        fixes: vec![fix(revision(3)), fix(revision(4))],
        fixes_on_branch: vec![fix(revision(2))],
        caught_up: Some(CaughtUp {
            base: sha(0),
            start: revision(2),
            after_round: 1,
            reviewed: vec![ReviewedCommit { commit: sha(2), reviews: 2 }],
            reviewed_fixes: 0,
        }),
        is_following: true,
        is_discarded: true,
        left_out: vec![LeftOut { path: "logo.png".into(), why: LeftOutReason::Binary }],
        notes: vec![warning("first"), warning("second")],
        deliveries: vec![Delivery {
            head: sha(4),
            moved: BranchMove { from: sha(5), to: sha(6), replayed: true },
        }],
        deliveries_are_incomplete: false,
        has_dropped_fix: true,
        review_record: Some(ReviewRecord { summary: "Fine.".into(), ..ReviewRecord::default() }),
        prompt_state: Some(PromptState::new(queue, vec!["Tidy up.".into()], revision(1))),
        steering: vec![Steer { round: 2, text: "Keep the API.".into() }],
        published: Published {
            push: Some(Pushed { head: sha(4), commit: sha(6), to: "origin/feat".into() }),
            comment: Some(PostedComment { id: 7, url: "https://forge.test".into(), pull: Some(8) }),
            pushes: 2,
            is_behind: true,
        },
        edited_tests: Some(EditedTests {
            files: vec!["tests/cart.rs".into()],
            check_without_edits: CheckStatus::Failed,
        }),
        archived: Archived {
            uncommitted_subjects: vec!["Add a cart".into()],
            ..Archived::default()
        },
    };
    LoopRecord { status, history }
}

fn finding() -> Finding {
    Finding {
        id: FindingId(1),
        claim: claim("The total overflows"),
        anchor: Anchor::Lines { digests: vec![1, u64::MAX], centre: 1 },
        status: FindingStatus::Fixed,
        reason: "Triage confirmed it.".into(),
        rule: Some(Rule::NeedsTriage),
        commit: Some(sha(2)),
        round: Some(1),
        reported_by: vec!["claude".into(), "codex".into()],
        remainder: Some(claim("The tax still overflows")),
        sources: vec![rlctl_engine::Source::File { tool: "ruff".into() }],
        was_dropped: true,
    }
}

fn claim(title: &str) -> Claim {
    Claim {
        title: title.into(),
        body: "It is a u8.".into(),
        file: Some("cart.rs".into()),
        line: Some(12),
        severity: Severity::High,
        category: Category::Correctness,
        failure_scenario: Some("Add 256 items.".into()),
        same_as: Some("F9".into()),
    }
}

fn round(number: u32, commit: Sha, turn: Option<Turn>) -> Round {
    Round { number, commit, reviews: 3, only_fixes: true, summary: "One defect.".into(), turn }
}

fn turn() -> Turn {
    Turn {
        prompt: "Add a cart".into(),
        message: "Added.".into(),
        end: Some(sha(4)),
        files: vec!["cart.rs".into()],
        users_files: vec!["notes.md".into()],
        discarded: vec!["target".into()],
        denied: vec!["git push".into()],
        denied_edits: vec![".npmrc".into()],
        commit_subject: Some("Add it".into()),
        check: Some(CommandResult { passed: true, output: "ok".into(), is_of_setup: true }),
        evaluation: Some(Verification { passed: false, reason: "No tests.".into() }),
        verdict: Some(Verdict::NotDone),
        reason: "The evaluator objects.".into(),
        was_withdrawn: true,
    }
}

fn fix(revision: Revision) -> Fix {
    Fix { finding: FindingId(1), round: 2, revision, message: "Use a u64".into(), proven: true }
}

fn warning(text: &str) -> Note {
    Note::Warning { text: text.into() }
}

fn revision(number: u32) -> Revision {
    Revision { commit: sha(number), tree: sha(100 + number), dependencies: "digest".into() }
}

fn sha(number: u32) -> Sha {
    Sha::parse(&format!("{number:040}")).unwrap()
}
