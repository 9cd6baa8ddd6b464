//! Reads columns as the types that they stand for.

use rlctl_engine::{Revision, Sha, Usd};
use rusqlite::types::{FromSql, Type};
use rusqlite::{Connection, Params};
use serde::de::DeserializeOwned;

pub(crate) type Read<T> = rusqlite::Result<T>;

/// rusqlite's own row asks SQLite for every name at each lookup, which is most of a listing's time.
pub(crate) struct Row<'a> {
    values: &'a rusqlite::Row<'a>,
    names: &'a [String],
}

impl Row<'_> {
    pub fn at<T: FromSql>(&self, position: usize) -> Read<T> {
        self.values.get(position)
    }

    pub fn get<T: FromSql>(&self, name: &str) -> Read<T> {
        let position = self.names.iter().position(|it| it == name);
        self.at(position.ok_or_else(|| rusqlite::Error::InvalidColumnName(name.into()))?)
    }

    /// A text column, perhaps null, as an enum of words or any other type that is a JSON string.
    pub fn word<T: DeserializeOwned>(&self, name: &str) -> Read<T> {
        serde_json::from_value(self.get::<Option<String>>(name)?.into()).map_err(unreadable)
    }

    pub fn json<T: DeserializeOwned>(&self, name: &str) -> Read<T> {
        serde_json::from_str(self.get::<Option<String>>(name)?.as_deref().unwrap_or("null"))
            .map_err(unreadable)
    }

    pub fn revision(&self, [commit, tree, dependencies]: [&str; 3]) -> Read<Revision> {
        let (commit, tree): (Sha, Sha) = (self.word(commit)?, self.word(tree)?);
        Ok(Revision { commit, tree, dependencies: self.get(dependencies)? })
    }

    pub fn cost(&self) -> Read<rlctl_protocol::Cost> {
        let usd = Usd::from_micros(self.get("cost")?).dollars();
        Ok(rlctl_protocol::parts::Cost { usd, estimated: self.get("estimated")? }.into())
    }
}

fn unreadable(error: serde_json::Error) -> rusqlite::Error {
    rusqlite::Error::FromSqlConversionFailure(0, Type::Text, error.into())
}

pub(crate) fn all<T>(
    db: &Connection,
    sql: &str,
    params: impl Params,
    read: impl FnMut(&Row<'_>) -> Read<T>,
) -> Read<Vec<T>> {
    up_to(usize::MAX, db, sql, params, read)
}

pub(crate) fn first<T>(
    db: &Connection,
    sql: &str,
    params: impl Params,
    read: impl FnMut(&Row<'_>) -> Read<T>,
) -> Read<Option<T>> {
    Ok(up_to(1, db, sql, params, read)?.pop())
}

fn up_to<T>(
    limit: usize,
    db: &Connection,
    sql: &str,
    params: impl Params,
    mut read: impl FnMut(&Row<'_>) -> Read<T>,
) -> Read<Vec<T>> {
    let mut statement = db.prepare_cached(sql)?;
    let names: &Vec<_> = &statement.column_names().map(String::from).collect();
    statement.query_map(params, |values| read(&Row { values, names }))?.take(limit).collect()
}

pub(crate) fn execute(db: &Connection, sql: &str, params: impl Params) -> Read<usize> {
    db.prepare_cached(sql)?.execute(params)
}

/// SQLite's integers are signed, and the counts come from agents.
pub(crate) fn clamped(count: impl TryInto<i64>) -> i64 {
    count.try_into().unwrap_or(i64::MAX)
}
