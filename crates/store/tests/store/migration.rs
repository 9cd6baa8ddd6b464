//! Migration 0010 gives types to the reasons and notes that schema 6 stored as text.

use rlctl_engine::{FindingId, Note, Reason, Topic};
use rlctl_migrations::MIGRATIONS;
use rlctl_store::{LoopRecord, Saved, Store};
use rusqlite::{Connection, params};
use serde_json::{Value, json};
use tempfile::TempDir;

const DROPPED: &str = "the user dropped its fix";

#[test]
fn a_reason_keeps_its_text_and_gets_a_code() {
    // (state, outcome, stored text, expected code)
    let cases = [
        (
            "paused",
            None,
            "the check proves nothing while check.sh, which it runs, is changed",
            "check_edited",
        ),
        ("done", Some("cost_cap"), "the $5.00 daily_cost is spent", "daily_limit"),
        (
            "done",
            Some("time_cap"),
            "a usage limit lasts longer than max_wait allows: claude: resets on Monday",
            "usage_limit_too_long",
        ),
        ("done", Some("failed"), "cannot open \"daily_report.txt\"", "unclassified"),
    ];
    for (state, outcome, text, expected_code) in cases {
        let old = Schema6::with_one_loop();
        let sql = "UPDATE loops SET state = ?, outcome = ?, reason = ?";
        old.db.execute(sql, params![state, outcome, text]).unwrap();

        let reason: Reason = old.migrate().status.reason.unwrap();

        assert_eq!(reason.to_string(), text);
        assert_eq!(<&str>::from(&reason), expected_code, "{text}");
    }
}

#[test]
fn a_loop_with_no_reason_still_has_none() {
    assert_eq!(Schema6::with_one_loop().migrate().status.reason, None);
}

#[test]
fn notes_keep_their_text() {
    let texts = ["A \"quoted\" word,\nand a second line.", r#"{"code":"nothing_to_push"}"#];
    let old = Schema6::with_one_loop();
    for (position, text) in texts.iter().enumerate() {
        old.db.execute("INSERT INTO notes VALUES (1, ?, ?)", params![position, text]).unwrap();
    }

    assert_eq!(old.migrate().history.notes, texts.map(|text| Note::Unclassified(text.into())));
}

#[test]
fn a_note_that_a_later_request_removes_gets_its_topic_in_the_table_and_the_checkpoint() {
    let cases = [
        ("The fixes were not applied, because the loop ended as stalled.", Topic::Apply),
        ("The work could not be applied: it conflicts", Topic::Apply),
        ("The work was not pushed, because no check has run.", Topic::Push),
        ("Nothing was pushed: `git push` failed", Topic::Push),
        ("No comment was posted: no token", Topic::Comment),
        ("The fix of F1 was verified, but the loop ended before the check", Topic::AcceptingFixes),
    ];
    for (text, topic) in cases {
        let old = Schema6::with_one_loop();
        old.db
            .execute("INSERT INTO notes VALUES (1, 0, 'Another note.'), (1, 1, ?)", [text])
            .unwrap();
        let checkpoint = json!({"book": {"notes": ["Another note.", text]}, "digest": u64::MAX});
        old.db
            .execute("INSERT INTO checkpoints VALUES (1, 1, ?)", [checkpoint.to_string()])
            .unwrap();

        let saved = old.migrate_and_load();

        let expected = [
            Note::Unclassified("Another note.".into()),
            Note::Migrated { topic, text: text.into() },
        ];
        assert_eq!(saved.record.history.notes, expected, "{text}");
        let checkpoint: Value = serde_json::from_str(&saved.checkpoint.unwrap()).unwrap();
        assert_eq!(checkpoint, json!({"book": {"notes": expected}, "digest": u64::MAX}), "{text}");
    }
}

#[test]
fn a_dropped_fix_is_recognized_by_the_findings_reason_or_by_an_event() {
    // (case, status, reason, the finding that an event calls dropped, expected)
    let cases = [
        ("by its reason", "unresolved", DROPPED, None, true),
        ("dismissed after the drop", "dismissed", "not needed", Some("F1"), true),
        ("only dismissed", "dismissed", "not needed", None, false),
        ("another finding was dropped", "dismissed", "not needed", Some("F2"), false),
        ("fixed after the drop", "fixed", "verified", Some("F1"), false),
    ];
    for (case, status, reason, dropped_in_event, expected) in cases {
        let old = Schema6::with_one_loop();
        let sql = r#"INSERT INTO findings (loop_id, number, written, round, title, body, severity,
                                           category, anchor, status, reason, reported_by)
                     VALUES (1, 1, 1, 1, 'Title', 'Body', 'high', 'correctness', '{"file":1}', ?, ?, '[]')"#;
        old.db.execute(sql, [status, reason]).unwrap();
        if let Some(id) = dropped_in_event {
            let sql = "INSERT INTO events (loop_id, time, type, data) VALUES (1, 0, 'finding', ?)";
            old.db.execute(sql, [json!({ "id": id, "reason": DROPPED }).to_string()]).unwrap();
        }

        let ledger = old.migrate().history.ledger;

        assert_eq!(ledger.get(FindingId(1)).unwrap().was_dropped, expected, "{case}");
    }
}

/// A database in the format of version 0.1.0.
struct Schema6 {
    db: Connection,
    folder: TempDir,
}

impl Schema6 {
    fn with_one_loop() -> Self {
        let folder = TempDir::new().unwrap();
        let db = Connection::open(folder.path().join("rlctl.db")).unwrap();
        db.execute_batch(&MIGRATIONS[..6].concat()).unwrap();
        let sha = "a".repeat(40);
        db.execute_batch(&format!(
            "PRAGMA user_version = 6;
             INSERT INTO ledgers VALUES (1, '/repo', 'branch:feat');
             INSERT INTO loops (id, uuid, kind, ledger_id, plan, created_at, state, head, head_tree,
                                head_dependencies)
             VALUES (1, 'uuid', 'fix', 1, '{{}}', 0, 'running', '{sha}', '{sha}', '');
             INSERT INTO specs VALUES (1, '{{}}');"
        ))
        .unwrap();
        Self { db, folder }
    }

    /// Opens the database with the current store, and loads its loop.
    fn migrate(self) -> LoopRecord {
        self.migrate_and_load().record
    }

    fn migrate_and_load(self) -> Saved {
        self.db.close().unwrap();
        Store::open(&self.folder.path().join("rlctl.db")).unwrap().load(1).unwrap()
    }
}
