//! The SQLite index: its schema, and how digests and files are written in it.

use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::types::{Assign, FromSql, FromSqlResult, ValueRef};
use rusqlite::{Connection, ToSql};

use super::{At, Error, Result};
use crate::model::digest::Digest;

const VERSION: u32 = 1;

const SCHEMA: &str = "
CREATE TABLE files (
    digest BLOB, executable INTEGER, size INTEGER NOT NULL,
    PRIMARY KEY (digest, executable)) WITHOUT ROWID;
CREATE TABLE dirs (digest BLOB PRIMARY KEY, listing BLOB NOT NULL);
-- `signer` is empty for a record that was made here.
CREATE TABLE records (
    key BLOB NOT NULL, signer TEXT NOT NULL, output BLOB NOT NULL, notes BLOB NOT NULL,
    builder TEXT NOT NULL, seconds REAL NOT NULL, used INTEGER NOT NULL,
    signature TEXT NOT NULL, cache TEXT NOT NULL, text TEXT NOT NULL,
    UNIQUE (key, signer));
-- A look-up reads this index alone, and never the long texts.
CREATE INDEX hits ON records (key, signer, output, notes, builder, seconds, used);
CREATE TABLE failures (
    key BLOB PRIMARY KEY, output BLOB NOT NULL, notes BLOB NOT NULL, used INTEGER NOT NULL,
    reason TEXT NOT NULL, text TEXT NOT NULL);
CREATE TABLE cells (
    project BLOB, label TEXT, key BLOB NOT NULL, previous BLOB, output BLOB, seconds REAL NOT NULL,
    PRIMARY KEY (project, label)) WITHOUT ROWID;
";

pub(super) fn path(root: &Path) -> PathBuf {
    root.join("index.sqlite")
}

pub(super) fn open(root: &Path) -> Result<Connection> {
    let connection = Connection::open(path(root))?;
    connection.busy_timeout(Duration::from_secs(600))?;
    if version(&connection)? == 0 {
        create(root, &connection)?;
    }
    match version(&connection)? {
        VERSION => {}
        later => return Err(Error::Version(later)),
    }
    connection.execute_batch(
        "PRAGMA synchronous = FULL; PRAGMA cache_size = -32768; PRAGMA temp_store = MEMORY;",
    )?;
    Ok(connection)
}

fn version(connection: &Connection) -> Result<u32> {
    Ok(connection.query_row("PRAGMA user_version", [], |row| row.get(0))?)
}

fn create(root: &Path, connection: &Connection) -> Result<()> {
    // SQLite does not wait for a rival when it changes to WAL mode, so processes take turns here.
    let turn = crate::sys::open_folder_lock(root).at("open", root)?;
    turn.lock().at("lock", root)?;
    if version(connection)? == 0 {
        connection.query_row("PRAGMA journal_mode = WAL", [], |_| Ok(()))?;
        connection.execute_batch(&format!(
            "BEGIN IMMEDIATE; {SCHEMA} PRAGMA user_version = {VERSION}; COMMIT;"
        ))?;
    }
    Ok(())
}

impl ToSql for Digest {
    fn to_sql(&self, assign: Assign) -> rusqlite::Result<()> {
        self.as_bytes().as_slice().to_sql(assign)
    }
}

impl FromSql for Digest {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        <[u8; 32]>::column_result(value).map(Self::from_bytes)
    }
}
