//! Reads events in order.

use rlctl_protocol::{Event, LoopId, parts};
use rusqlite::{Row, params};

use crate::column::{RowExt, SqlResult, all, clamped, first};
use crate::{Result, Store};

pub const EVENTS_PER_PAGE: usize = 256;

impl Store {
    /// The next page of events, of one loop or of all.
    pub fn events_after(&self, id: Option<LoopId>, seq: u64) -> Result<Vec<Event>> {
        let sql = match id {
            Some(_) => "SELECT * FROM events WHERE loop_id = ?1 AND seq > ?2 ORDER BY seq LIMIT ?3",
            None => "SELECT * FROM events WHERE seq > ?2 ORDER BY seq LIMIT ?3",
        };
        Ok(all(&self.db, sql, params![id.map(clamped), clamped(seq), EVENTS_PER_PAGE], event)?)
    }

    pub fn last_event(&self, id: Option<LoopId>) -> Result<Option<Event>> {
        let sql = match id {
            Some(_) => "SELECT * FROM events WHERE loop_id = ?1 ORDER BY seq DESC LIMIT 1",
            None => "SELECT * FROM events WHERE ?1 IS NULL ORDER BY seq DESC LIMIT 1",
        };
        Ok(first(&self.db, sql, [id.map(clamped)], event)?)
    }
}

fn event(row: &Row<'_>) -> SqlResult<Event> {
    Ok(Event::from(parts::Event {
        seq: row.get("seq")?,
        loop_id: row.get("loop_id")?,
        time: row.get("time")?,
        kind: row.get("type")?,
        data: row.json("data")?,
    }))
}
