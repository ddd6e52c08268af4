//! Records and failures by key. A failure lives in a table of its own, and can never be a hit.

use rusqlite::{Connection, OptionalExtension, Statement};

use super::{Error, Result, Store};
use crate::model::digest::Digest;
use crate::model::record::{Provenance, Record};
use crate::sync::locked;
use crate::sys::now;

/// A hit renews a record's time of last use only if that is older than this, to spare the write.
const USE_PRECISION: i64 = 600;

/// What a look-up needs of a record.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Hit {
    pub(crate) key: Digest,
    pub(crate) output: Digest,
    pub(crate) notes: Digest,
    pub(crate) builder: String,
    pub(crate) seconds: f64,
    /// `None` if it was made here.
    pub(crate) signer: Option<String>,
}

impl Hit {
    pub(crate) fn of(record: &Record, signer: Option<&str>) -> Self {
        Self {
            key: record.key,
            output: record.output,
            notes: record.notes,
            builder: record.builder.clone(),
            seconds: record.seconds,
            signer: signer.map(str::to_owned),
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct StoredFailure {
    pub(crate) record: Record,
    pub(crate) reason: String,
}

const FIND: &str = "SELECT rowid, used, signer, output, notes, builder, seconds
                    FROM records INDEXED BY hits WHERE key = ?";

/// For many look-ups in a row: they share one read transaction, and so one round of locking.
pub(crate) struct Finder<'a> {
    store: &'a Store,
    index: Connection,
}

impl Finder<'_> {
    /// Like `Store::find`, but blind to what was committed since the first look-up after `refresh`.
    pub(crate) fn find(&self, key: Digest, trusts: &dyn Fn(&str) -> bool) -> Result<Option<Hit>> {
        if self.index.is_autocommit() {
            self.index.execute_batch("BEGIN")?;
        }
        self.store.find_by(&mut *self.index.prepare_cached(FIND)?, key, trusts)
    }

    pub(crate) fn refresh(&self) {
        if !self.index.is_autocommit() {
            // Nothing was written, so nothing can be lost.
            let _ = self.index.execute_batch("ROLLBACK");
        }
    }
}

impl Store {
    /// The newest committed record of `key` that was made here or has a signer whom this run trusts.
    pub(crate) fn find(&self, key: Digest, trusts: &dyn Fn(&str) -> bool) -> Result<Option<Hit>> {
        self.find_by(&mut *locked(&self.db.index).prepare_cached(FIND)?, key, trusts)
    }

    /// Like `find`, for a caller that will read the whole record: `gc` cannot take that, or its
    /// trees, until this process ends.
    pub(crate) fn find_to_read(
        &self,
        key: Digest,
        trusts: &dyn Fn(&str) -> bool,
    ) -> Result<Option<Hit>> {
        self.db.session.pin([key])?;
        self.find(key, trusts)
    }

    pub(crate) fn finder(&self) -> Result<Finder<'_>> {
        Ok(Finder { store: self, index: super::index::open(&self.db.root)? })
    }

    fn find_by(
        &self,
        query: &mut Statement,
        key: Digest,
        trusts: &dyn Fn(&str) -> bool,
    ) -> Result<Option<Hit>> {
        let mut newest: Option<(i64, i64, Hit)> = None;
        let mut rows = query.query([key])?;
        while let Some(row) = rows.next()? {
            let id = row.get(0)?;
            let signer = Some(row.get::<_, String>(2)?).filter(|signer| !signer.is_empty());
            if signer.as_deref().is_none_or(trusts) && newest.as_ref().is_none_or(|it| it.0 < id) {
                let (output, notes, builder) = (row.get(3)?, row.get(4)?, row.get(5)?);
                let hit = Hit { key, output, notes, builder, seconds: row.get(6)?, signer };
                newest = Some((id, row.get(1)?, hit));
            }
        }
        let Some((id, used, hit)) = newest else { return Ok(None) };
        self.db.session.pin_later(key);
        let now = now() as i64;
        if now - used > USE_PRECISION {
            self.db.committer.change(move |index| {
                let sql = "UPDATE records SET used = ? WHERE rowid = ?";
                index.prepare_cached(sql)?.execute((now, id)).map(drop)
            });
        }
        Ok(Some(hit))
    }

    /// The whole record behind a hit, and where it came from if it was fetched.
    pub(crate) fn record(&self, hit: &Hit) -> Result<(Record, Option<Provenance>)> {
        let signer = hit.signer.as_deref().unwrap_or("");
        let read = || {
            locked(&self.db.index)
                .prepare_cached(
                    "SELECT text, signature, cache FROM records
                     WHERE key = ? AND signer = ? AND output = ? AND notes = ?",
                )?
                .query_row((hit.key, signer, hit.output, hit.notes), |row| {
                    let (text, signature, cache) = (row.get(0)?, row.get(1)?, row.get(2)?);
                    Ok(Provenance { signer: signer.to_owned(), signature, text, cache })
                })
                .optional()
        };
        let mut found = read()?;
        if found.is_none() {
            self.flush()?;
            found = read()?;
        }
        let provenance = found.ok_or(Error::Missing(hit.key))?;
        Ok((Record::decode(&provenance.text)?, hit.signer.is_some().then_some(provenance)))
    }

    /// Without a provenance, the record's trees must be in the store. `find` sees it once committed.
    pub(crate) fn add_record(&self, record: &Record, from: Option<&Provenance>) -> Result<Hit> {
        self.db.session.pin([record.key])?;
        let hit = Hit::of(record, from.map(|from| from.signer.as_str()));
        let (signer, signature, cache, text) = match from.cloned() {
            Some(from) => (from.signer, from.signature, from.cache, from.text),
            None => (String::new(), String::new(), String::new(), record.encode()),
        };
        let Hit { key, output, notes, builder, seconds, .. } = hit.clone();
        self.db.committer.change(move |index| {
            index.prepare_cached("DELETE FROM failures WHERE key = ?")?.execute([key])?;
            let row = (
                key,
                signer,
                output,
                notes,
                builder,
                seconds,
                now() as i64,
                signature,
                cache,
                text,
            );
            let sql = "INSERT OR REPLACE INTO records VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)";
            index.prepare_cached(sql)?.execute(row).map(drop)
        });
        Ok(hit)
    }

    /// The keys whose records have this output, newest first. It reads the whole table.
    pub(crate) fn keys_with_output(&self, output: Digest) -> Result<Vec<Digest>> {
        let index = locked(&self.db.index);
        let mut query =
            index.prepare_cached("SELECT key FROM records WHERE output = ? ORDER BY rowid DESC")?;
        let keys = query.query_map([output], |row| row.get(0))?;
        Ok(keys.collect::<Result<_, _>>()?)
    }

    /// Removes every record of `key`.
    pub(crate) fn withdraw(&self, key: Digest) {
        self.db.committer.change(move |index| {
            index.prepare_cached("DELETE FROM records WHERE key = ?")?.execute([key]).map(drop)
        });
    }

    /// Keeps a failure's log and output for people to look at.
    pub(crate) fn add_failure(&self, record: &Record, reason: String) -> Result<()> {
        self.db.session.pin([record.key])?;
        let row = (record.key, record.output, record.notes, now() as i64, reason, record.encode());
        self.db.committer.change(move |index| {
            index
                .execute("INSERT OR REPLACE INTO failures VALUES (?, ?, ?, ?, ?, ?)", row)
                .map(drop)
        });
        Ok(())
    }

    /// The last try of `key` here, if it failed.
    pub(crate) fn failure(&self, key: Digest) -> Result<Option<StoredFailure>> {
        let found: Option<(String, String)> = locked(&self.db.index)
            .prepare_cached("SELECT text, reason FROM failures WHERE key = ?")?
            .query_row([key], |row| Ok((row.get(0)?, row.get(1)?)))
            .optional()?;
        found
            .map(|(text, reason)| Ok(StoredFailure { record: Record::decode(&text)?, reason }))
            .transpose()
    }
}
