//! Runs queries, and reads columns as the types that they hold.

use rlctl_engine::{Cost, Usd};
use rusqlite::types::Type;
use rusqlite::{Connection, OptionalExtension, Params, Row};
use serde::de::DeserializeOwned;

pub(crate) type SqlResult<T> = rusqlite::Result<T>;

pub(crate) trait RowExt {
    /// Reads a text column as any type that serializes to a string, such as an enum or a `Sha`.
    fn parse<T: DeserializeOwned>(&self, column: &str) -> SqlResult<T>;
    /// Reads a column of JSON text. SQL's `NULL` counts as JSON's `null`.
    fn json<T: DeserializeOwned>(&self, column: &str) -> SqlResult<T>;
    /// Reads the `cost` and `estimated` columns.
    fn cost(&self) -> SqlResult<Cost>;
}

impl RowExt for Row<'_> {
    fn parse<T: DeserializeOwned>(&self, column: &str) -> SqlResult<T> {
        let text: Option<String> = self.get(column)?;
        serde_json::from_value(text.into()).map_err(conversion_error)
    }

    fn json<T: DeserializeOwned>(&self, column: &str) -> SqlResult<T> {
        let text: Option<String> = self.get(column)?;
        serde_json::from_str(text.as_deref().unwrap_or("null")).map_err(conversion_error)
    }

    fn cost(&self) -> SqlResult<Cost> {
        Ok(Cost { amount: Usd::from_micros(self.get("cost")?), estimated: self.get("estimated")? })
    }
}

fn conversion_error(error: serde_json::Error) -> rusqlite::Error {
    rusqlite::Error::FromSqlConversionFailure(0, Type::Text, error.into())
}

pub(crate) fn all<T>(
    db: &Connection,
    sql: &str,
    params: impl Params,
    read: impl FnMut(&Row<'_>) -> SqlResult<T>,
) -> SqlResult<Vec<T>> {
    db.prepare_cached(sql)?.query_map(params, read)?.collect()
}

pub(crate) fn first<T>(
    db: &Connection,
    sql: &str,
    params: impl Params,
    read: impl FnOnce(&Row<'_>) -> SqlResult<T>,
) -> SqlResult<Option<T>> {
    db.prepare_cached(sql)?.query_row(params, read).optional()
}

pub(crate) fn execute(db: &Connection, sql: &str, params: impl Params) -> SqlResult<usize> {
    db.prepare_cached(sql)?.execute(params)
}

/// Limits a number from an agent or a client to the range of SQLite's signed integers.
pub(crate) fn clamped(number: impl TryInto<i64>) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}
