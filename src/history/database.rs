//! The SQLite file that holds a store's history.

use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::{Connection, OptionalExtension, Transaction, TransactionBehavior};

use super::{Entry, Filter};
use crate::model::digest::Digest;
use crate::model::fault::{Fault, Result};
use crate::store::Store;

const FILE: &str = "history.sqlite";
const VERSION: u32 = 1;

const SCHEMA: &str = "
-- `shareable` is false for what came from a cache, and for what rests on an incremental build.
CREATE TABLE entries (
    project TEXT NOT NULL, id BLOB NOT NULL, date INTEGER NOT NULL, shareable INTEGER NOT NULL,
    entry TEXT NOT NULL, UNIQUE (project, id));
CREATE INDEX by_date ON entries (project, date);
CREATE TABLE pushed (
    project TEXT, cache TEXT, id BLOB, PRIMARY KEY (project, cache, id)) WITHOUT ROWID;
";

/// Frit 0.1.0 lacks this table, and is not disturbed by it. A `list` is compressed.
const CASE_LISTS: &str = "
CREATE TABLE IF NOT EXISTS case_lists (
    project TEXT, id BLOB, shareable INTEGER NOT NULL, list BLOB NOT NULL, UNIQUE (project, id));
";

#[derive(Debug, thiserror::Error)]
enum Problem {
    #[error(transparent)]
    Database(#[from] rusqlite::Error),
    #[error("an entry is not readable: {0}")]
    Entry(#[from] serde_json::Error),
    #[error("a list of cases is not readable: {0}")]
    List(#[from] std::io::Error),
    #[error("it has format {0}, which a later frit wrote; upgrade frit")]
    Version(u32),
}

/// The history of one project.
pub(crate) struct History {
    connection: Connection,
    path: PathBuf,
    pub(crate) project: String,
}

impl History {
    pub(crate) fn exists(store: &Store) -> bool {
        store.own_path(FILE).exists()
    }

    pub(crate) fn open(store: &Store, project: &str) -> Result<Self> {
        let path = store.own_path(FILE);
        let connection = connect(&path).map_err(|problem| fault(&path, problem))?;
        Ok(Self { connection, path, project: project.to_owned() })
    }

    /// Adds entries that were made here. Returns how many were new.
    pub(crate) fn add(&self, entries: &[Entry]) -> Result<usize> {
        self.insert(entries, true)
    }

    /// Entries that are not `own` came from a cache, and are never pushed.
    pub(crate) fn insert(&self, entries: &[Entry], own: bool) -> Result<usize> {
        self.attempt(|| {
            let transaction = begin(&self.connection)?;
            let sql = "INSERT OR IGNORE INTO entries VALUES (?, ?, ?, ?, ?)";
            let mut added = 0;
            for entry in entries {
                let (id, date) = (entry.identity(), entry.date.millis());
                let (shareable, text) = (own && !entry.incremental, serde_json::to_string(entry)?);
                let row = (&self.project, id, date, shareable, text);
                added += transaction.prepare_cached(sql)?.execute(row)?;
            }
            transaction.commit()?;
            Ok(added)
        })
    }

    /// Oldest first.
    pub(crate) fn entries(&self, filter: &Filter) -> Result<Vec<Entry>> {
        self.attempt(|| {
            let sql = "SELECT entry FROM entries WHERE project = ? ORDER BY date, rowid";
            let (mut query, mut entries) = (self.connection.prepare(sql)?, Vec::new());
            for text in query.query_map([&self.project], |row| row.get::<_, String>(0))? {
                entries.extend(filter.apply(serde_json::from_str(&text?)?));
            }
            Ok(entries)
        })
    }

    /// The last entry of the series, step and cell that `like` has.
    pub(crate) fn last_like(&self, like: &Entry) -> Result<Option<Entry>> {
        self.attempt(|| {
            let mut query = self.connection.prepare_cached(
                "SELECT entry FROM entries WHERE project = ? AND entry ->> 'series' = ?
                 AND entry ->> 'step' = ? AND entry -> 'cell' = json(?) ORDER BY date DESC, rowid DESC",
            )?;
            let wanted = (&self.project, &like.series, &like.step, serde_json::to_string(&like.cell)?);
            let text: Option<String> = query.query_row(wanted, |row| row.get(0)).optional()?;
            Ok(text.map(|text| serde_json::from_str(&text)).transpose()?)
        })
    }

    /// Gives `take` the test results of `series`, newest first, for as long as it returns true.
    pub(crate) fn newest_tests(&self, series: &str, mut take: impl FnMut(Entry) -> bool) -> Result {
        self.attempt(|| {
            let mut query = self.connection.prepare(
                "SELECT entry FROM entries WHERE project = ? AND entry ->> 'series' = ?
                 AND entry -> 'test' IS NOT NULL ORDER BY date DESC, rowid DESC",
            )?;
            for text in query.query_map((&self.project, series), |row| row.get::<_, String>(0))? {
                if !take(serde_json::from_str(&text?)?) {
                    break;
                }
            }
            Ok(())
        })
    }

    /// Each is an encoded [`CaseList`](super::CaseList), and whether it may be pushed.
    pub(crate) fn add_case_lists<'a>(
        &self,
        lists: impl Iterator<Item = (&'a [u8], bool)>,
    ) -> Result {
        self.attempt(|| {
            let transaction = begin(&self.connection)?;
            let sql = "INSERT INTO case_lists VALUES (?, ?, ?, ?)
                       ON CONFLICT DO UPDATE SET shareable = 1 WHERE excluded.shareable > shareable";
            for (list, shareable) in lists {
                let row = (&self.project, Digest::of(list), shareable, zstd::encode_all(list, 1)?);
                transaction.prepare_cached(sql)?.execute(row)?;
            }
            Ok(transaction.commit()?)
        })
    }

    pub(crate) fn case_list(&self, id: Digest) -> Result<Option<Vec<u8>>> {
        self.attempt(|| {
            let sql = "SELECT list FROM case_lists WHERE project = ? AND id = ?";
            let packed = self.connection.query_row(sql, (&self.project, id), |row| row.get(0));
            Ok(packed.optional()?.map(|it: Vec<u8>| zstd::decode_all(&it[..])).transpose()?)
        })
    }

    /// The digests of the lists that `cache` should get and has not got from here.
    pub(crate) fn unpushed_case_lists(&self, cache: &str) -> Result<Vec<Digest>> {
        self.attempt(|| {
            let mut query = self.connection.prepare(
                "SELECT id FROM case_lists WHERE project = ?1 AND shareable
                 AND id NOT IN (SELECT id FROM pushed WHERE project = ?1 AND cache = ?2)",
            )?;
            let rows = query.query_map((&self.project, cache), |row| row.get(0))?;
            Ok(rows.collect::<Result<_, _>>()?)
        })
    }

    /// The identity and the text of each entry that `cache` should get and has not got from here.
    pub(crate) fn unpushed(&self, cache: &str) -> Result<Vec<(Digest, String)>> {
        self.attempt(|| {
            let mut query = self.connection.prepare(
                "SELECT id, entry FROM entries WHERE project = ?1 AND shareable
                 AND id NOT IN (SELECT id FROM pushed WHERE project = ?1 AND cache = ?2)
                 ORDER BY date, rowid",
            )?;
            let rows =
                query.query_map((&self.project, cache), |row| Ok((row.get(0)?, row.get(1)?)))?;
            Ok(rows.collect::<Result<_, _>>()?)
        })
    }

    pub(crate) fn mark_pushed(&self, cache: &str, ids: &[Digest]) -> Result {
        self.attempt(|| {
            let transaction = begin(&self.connection)?;
            let sql = "INSERT OR IGNORE INTO pushed VALUES (?, ?, ?)";
            for id in ids {
                transaction.prepare_cached(sql)?.execute((&self.project, cache, id))?;
            }
            Ok(transaction.commit()?)
        })
    }

    fn attempt<T>(&self, work: impl FnOnce() -> Result<T, Problem>) -> Result<T> {
        work().map_err(|problem| fault(&self.path, problem))
    }
}

fn connect(path: &Path) -> Result<Connection, Problem> {
    let connection = Connection::open(path)?;
    connection.busy_timeout(Duration::from_secs(600))?;
    let version = || connection.query_row("PRAGMA user_version", [], |row| row.get::<_, u32>(0));
    if version()? == 0 {
        let transaction = begin(&connection)?;
        // Another process may have been first.
        if version()? == 0 {
            transaction.execute_batch(&format!("{SCHEMA} PRAGMA user_version = {VERSION};"))?;
        }
        transaction.commit()?;
    }
    match version()? {
        VERSION => connection.execute_batch(CASE_LISTS)?,
        found => return Err(Problem::Version(found)),
    }
    Ok(connection)
}

/// Takes the write lock at once: SQLite does not wait for a lock that it has to upgrade.
fn begin(connection: &Connection) -> rusqlite::Result<Transaction<'_>> {
    Transaction::new_unchecked(connection, TransactionBehavior::Immediate)
}

fn fault(path: &Path, problem: Problem) -> Fault {
    let fault = Fault::machine(format!("cannot use the history in {}: {problem}", path.display()));
    match problem {
        Problem::Version(_) => fault,
        _ => fault.help("if the file is damaged, move it aside; what was pushed will come back"),
    }
}
