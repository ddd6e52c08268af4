//! Finds damage in the store, and repairs it by forgetting what is damaged, so that it is made again.

use std::path::Path;
use std::sync::Arc;

use foldhash::HashSet;
use rayon::prelude::*;
use rusqlite::Connection;

use super::{At, Error, Result, files, gc, index, listings, paths};
use crate::model::digest::Digest;
use crate::model::record::Record;
use crate::model::tree::{File, Tree};
use crate::sys::remove_tree;

#[derive(Debug, Default, serde::Serialize)]
pub(crate) struct Findings {
    pub(crate) files: usize,
    pub(crate) records: usize,
    pub(crate) problems: Vec<String>,
}

pub(crate) fn verify(store: &Path, repair: bool) -> Result<Findings> {
    let root = paths::root(store)?;
    if !index::path(&root).exists() {
        return Ok(Findings::default());
    }
    let lock = paths::gc_lock(&root)?;
    if repair { lock.lock() } else { lock.lock_shared() }.at("lock", &root)?;
    let mut check = Check { root: &root, findings: Findings::default(), repairs: Vec::new() };
    let index_is_whole = match check.all() {
        Err(error) if error.is_corrupt_index() => {
            check.findings.problems.push(format!("{} is damaged", index::path(&root).display()));
            false
        }
        checked => checked?,
    };
    if repair && !check.findings.problems.is_empty() {
        // A running process may have a damaged file in a sandbox, or count on having it.
        if gc::live_pins(&root, true)?.is_some() {
            return Err(Error::Busy);
        }
        gc::remove_checkouts(&root, &HashSet::default())?;
        if index_is_whole {
            index::open(&root)?
                .execute_batch(&format!("BEGIN; {} COMMIT;", check.repairs.concat()))?;
        } else {
            for suffix in ["sqlite-wal", "sqlite-shm", "sqlite"] {
                let path = index::path(&root).with_extension(suffix);
                remove_tree(&path).at("remove", &path)?;
            }
        }
    }
    Ok(check.findings)
}

struct Check<'a> {
    root: &'a Path,
    findings: Findings,
    repairs: Vec<String>,
}

impl Check<'_> {
    /// Returns false if the index itself is damaged.
    fn all(&mut self) -> Result<bool> {
        let index = index::open(self.root)?;
        let snapshot = index.unchecked_transaction()?;
        let report: String =
            snapshot.query_row("PRAGMA integrity_check(1)", [], |row| row.get(0))?;
        if report != "ok" {
            self.findings.problems.push(format!("the index is damaged: {report}"));
            return Ok(false);
        }
        let intact = self.files(&snapshot)?;
        self.listings(&snapshot)?;
        self.records(&snapshot, &intact)?;
        Ok(true)
    }

    fn found(&mut self, problem: String, repair: String) {
        self.findings.problems.push(problem);
        self.repairs.push(repair);
    }

    fn files(&mut self, index: &Connection) -> Result<HashSet<Digest>> {
        let mut query = index.prepare("SELECT digest, executable, size FROM files")?;
        let listed = query.query_map([], |row| {
            Ok(File {
                digest: row.get(0)?,
                executable: row.get(1)?,
                size: row.get::<_, i64>(2)? as u64,
            })
        })?;
        let listed: Vec<File> = listed.collect::<Result<_, _>>()?;
        self.findings.files = listed.len();
        let root = self.root;
        let (intact, damaged): (Vec<File>, Vec<File>) = listed
            .into_par_iter()
            .partition(|file| files::is_intact(&paths::file(root, file), file));
        for file @ File { digest, executable, .. } in damaged {
            self.found(
                format!("{} is changed or missing", paths::file(root, &file).display()),
                format!(
                    "DELETE FROM files WHERE digest = x'{digest}' AND executable = {executable};"
                ),
            );
        }
        Ok(intact.into_iter().map(|file| file.digest).collect())
    }

    fn listings(&mut self, index: &Connection) -> Result<()> {
        let mut query = index.prepare("SELECT digest FROM dirs")?;
        for digest in query.query_map([], |row| row.get::<_, Digest>(0))? {
            let digest = digest?;
            if listings::read_dir(index, digest)?.is_none() {
                let repair = format!("DELETE FROM dirs WHERE digest = x'{digest}';");
                self.found(format!("the listing of folder {digest} is damaged"), repair);
            }
        }
        Ok(())
    }

    fn records(&mut self, index: &Connection, intact: &HashSet<Digest>) -> Result<()> {
        let is_whole = |digest| match Tree::load(digest, |digest| {
            Ok::<_, Error>(listings::read_dir(index, digest)?.map(Arc::new))
        }) {
            Err(Error::Tree(_)) => Ok(false),
            tree => tree.map(|tree| tree.files().iter().all(|file| intact.contains(&file.digest))),
        };
        let mut query =
            index.prepare("SELECT rowid, key, output, notes, signer = '', text FROM records")?;
        let mut rows = query.query([])?;
        while let Some(row) = rows.next()? {
            self.findings.records += 1;
            let (key, output, notes): (Digest, Digest, Digest) =
                (row.get(1)?, row.get(2)?, row.get(3)?);
            let agrees =
                |record: Record| (record.key, record.output, record.notes) == (key, output, notes);
            let problem = if !Record::decode(&row.get::<_, String>(5)?).is_ok_and(agrees) {
                "is damaged"
            // A fetched record's files stay in its cache until something needs them.
            } else if row.get(4)? && !(is_whole(output)? && is_whole(notes)?) {
                "has lost part of its output"
            } else {
                continue;
            };
            let repair = format!("DELETE FROM records WHERE rowid = {};", row.get::<_, i64>(0)?);
            self.found(format!("the record of {key} {problem}"), repair);
        }
        Ok(())
    }
}
