//! Moves loops to another ledger, when their branch is renamed or its name is reused.

use rlctl_engine::Time;
use rlctl_protocol::LoopId;
use rusqlite::{Connection, params};

use crate::column::{SqlResult, execute, first};
use crate::ledger::ledger_id;
use crate::{LedgerName, Result, Store};

impl Store {
    /// Whether [`Self::rename_branch`] has already been told of this rename, or of a later one.
    pub fn knows_rename(&self, repo: &str, from: &str, time: Time) -> Result<bool> {
        let ledger = LedgerName::new(repo, Some(from), "");
        let sql = "SELECT 1 FROM ledgers WHERE repo = ? AND name = ? AND renamed_at >= ?";
        Ok(first(&self.db, sql, params![repo, ledger.name, time], |_| Ok(()))?.is_some())
    }

    /// Gives the branch `to` the loops that had been started on `from` by `time`.
    pub fn rename_branch(&mut self, repo: &str, from: &str, to: &str, time: Time) -> Result<()> {
        if self.knows_rename(repo, from, time)? {
            return Ok(());
        }
        let db = self.db.transaction()?;
        let new_name = LedgerName::new(repo, Some(to), "");
        let old = ledger_id(&db, &LedgerName::new(repo, Some(from), ""))?;
        let new = ledger_id(&db, &new_name)?;
        execute(&db, "UPDATE ledgers SET renamed_at = ? WHERE id = ?", [time, old])?;

        let sql = "SELECT
            EXISTS (SELECT 1 FROM loops WHERE ledger_id = ?1 AND created_at <= ?3),
            EXISTS (SELECT 1 FROM loops WHERE ledger_id = ?2 AND created_at > ?3),
            (SELECT max(id) FROM loops WHERE ledger_id = ?2)";
        let (has_loops, has_new_ledger, last_of_new_name): (bool, bool, Option<LoopId>) =
            db.query_row(sql, [old, new, time], |row| row.try_into())?;
        // Two ledgers cannot be merged, since each numbers its findings from F1.
        if has_loops && !has_new_ledger && old != new {
            if let Some(last) = last_of_new_name {
                retire(&db, &new_name, last)?;
            }
            let moved = "SELECT id FROM loops WHERE ledger_id = ?1 AND created_at <= ?2";
            let sql = format!(
                "UPDATE specs SET spec = json_replace(spec, '$.target.branch', ?3)
                WHERE loop_id IN ({moved})"
            );
            execute(&db, &sql, params![old, time, to])?;
            let sql = format!("UPDATE loops SET branch = ?3, ledger_id = ?4 WHERE id IN ({moved})");
            execute(&db, &sql, params![old, time, to, new])?;
        }
        Ok(db.commit()?)
    }

    /// Takes the loops up to `last` out of the ledger, because they were about an earlier branch of
    /// the same name. They can still be read by their ids.
    pub fn retire_loops(&mut self, ledger: &LedgerName, last: LoopId) -> Result<()> {
        let db = self.db.transaction()?;
        retire(&db, ledger, last)?;
        Ok(db.commit()?)
    }
}

fn retire(db: &Connection, ledger: &LedgerName, last: LoopId) -> SqlResult<()> {
    let former = LedgerName { repo: ledger.repo.clone(), name: format!("former:{last}") };
    let sql = "UPDATE loops SET ledger_id = ?, superseded = 1 WHERE ledger_id = ? AND id <= ?";
    execute(db, sql, params![ledger_id(db, &former)?, ledger_id(db, ledger)?, last]).map(drop)
}
