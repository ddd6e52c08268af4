//! Frees space, while other processes go on using the store.

use std::cmp::Reverse;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use rusqlite::Connection;

use super::paths::{self, entries};
use super::reachable::Reachable;
use super::{At, Result, index, removal, session};
use crate::model::digest::Digest;
use crate::sys::{self, FolderHandle, now, remove_tree};

/// The pages of this many rows fit in the reserve file.
const ROWS_AT_ONCE: usize = 32;
/// How many threads remove files. On a disk that is mounted with `discard`, each waits for the drive.
const REMOVERS: usize = 16;

/// State folders of this kind are removed when no limit is given.
pub(crate) const DISPOSABLE: &str = "failed";
/// So are the shared caches of series other than `main`, of which there is no end.
pub(crate) const OF_SERIES: &str = "series";

/// With no limit, the last result of each cell of each project that still exists is kept.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Retention {
    pub(crate) older_than: Option<Duration>,
    pub(crate) max_size: Option<u64>,
    pub(crate) everything: bool,
    pub(crate) dry_run: bool,
}

#[derive(Debug, Default, serde::Serialize)]
pub(crate) struct Collected {
    pub(crate) records_removed: usize,
    pub(crate) bytes_freed: u64,
    pub(crate) bytes_kept: u64,
}

enum Item {
    Result { table: &'static str, row: i64, key: Digest, trees: [Digest; 2] },
    StateDir { path: PathBuf, size: u64 },
}

struct Candidate {
    item: Item,
    used: i64,
    pinned: bool,
    root: bool,
}

pub(crate) fn collect(store: &Path, retention: Retention) -> Result<Collected> {
    let root = paths::root(store)?;
    if !index::path(&root).exists() {
        return Ok(Collected::default());
    }
    let lock = paths::gc_lock(&root)?;
    // A dry run only keeps other collections away, so builds go on beside it.
    if retention.dry_run { lock.lock_shared() } else { lock.lock() }.at("lock", &root)?;
    let collected = collect_locked(&root, retention);
    paths::create_reserve(&root);
    collected
}

fn collect_locked(root: &Path, retention: Retention) -> Result<Collected> {
    let pins = live_pins(root, !retention.dry_run)?.unwrap_or_default();
    let open_with_room = || {
        remove_tree(&paths::reserve(root)).at("remove", paths::reserve(root))?;
        index::open(root)
    };
    // Even reading takes some space, for SQLite's shared memory.
    let index = match retention.dry_run {
        true => index::open(root).or_else(|_| open_with_room())?,
        false => open_with_room()?,
    };
    let mut reachable = Reachable::new(&index)?;
    let before: u64 = reachable.sizes.values().sum();
    reachable.keep(&Vec::from_iter(pins.iter().copied()), 0, None)?;
    let dropped = choose(candidates(root, &index, &pins)?, &mut reachable, retention)?;
    let mut collected = Collected { bytes_kept: reachable.bytes, ..Collected::default() };
    collected.bytes_freed =
        before - reachable.kept.iter().filter_map(|kept| reachable.sizes.get(kept)).sum::<u64>();
    for item in &dropped {
        match item {
            Item::Result { .. } => collected.records_removed += 1,
            Item::StateDir { size, .. } => collected.bytes_freed += size,
        }
    }
    if !retention.dry_run {
        remove_checkouts(root, &pins)?;
        sweep(root, &index, &dropped, &reachable.kept)?;
    }
    Ok(collected)
}

/// The pins of all running processes, or `None` if none runs. The caller holds the lock.
pub(super) fn live_pins(root: &Path, tidy: bool) -> Result<Option<HashSet<Digest>>> {
    let mut all: Option<HashSet<Digest>> = None;
    for folder in entries(&root.join("tmp"))? {
        match session::pins_of(&folder)? {
            Some(pins) => all.get_or_insert_default().extend(pins),
            // Its owner may be removing it at this moment, and what is left goes next time.
            None if tidy => drop(remove_tree(&folder)),
            None => {}
        }
    }
    Ok(all)
}

fn candidates(root: &Path, index: &Connection, pins: &HashSet<Digest>) -> Result<Vec<Candidate>> {
    let mut roots = HashSet::default();
    let mut exists: HashMap<Vec<u8>, bool> = HashMap::default();
    let mut cells = index.prepare("SELECT project, key FROM cells")?;
    for row in cells.query_map([], |row| Ok((row.get(0)?, row.get::<_, Digest>(1)?)))? {
        let (project, key) = row?;
        if *exists.entry(project).or_insert_with_key(|path| sys::path_of(path).exists()) {
            roots.insert(key);
        }
    }
    let mut found = Vec::new();
    for table in ["records", "failures"] {
        let mut query =
            index.prepare(&format!("SELECT rowid, key, output, notes, used FROM {table}"))?;
        let mut rows = query.query([])?;
        while let Some(row) = rows.next()? {
            let key = row.get(1)?;
            let item =
                Item::Result { table, row: row.get(0)?, key, trees: [row.get(2)?, row.get(3)?] };
            let (pinned, root) = (pins.contains(&key), roots.contains(&key));
            found.push(Candidate { item, used: row.get(4)?, pinned, root });
        }
    }
    for path in entries(&root.join("areas"))? {
        let stamp = FolderHandle::current().metadata(&path).at("read", &path)?.stamp;
        let used = stamp.modified().as_secs() as i64;
        let pinned = digest_in_name(&path).is_some_and(|id| pins.contains(&id));
        let name = sys::bytes_of(path.file_name().unwrap_or_default());
        let root = ![DISPOSABLE, OF_SERIES].iter().any(|kind| name.starts_with(kind.as_bytes()));
        let item = Item::StateDir { size: size_of(&path), path };
        found.push(Candidate { item, used, pinned, root });
    }
    Ok(found)
}

/// Marks what stays, most wanted first, and returns the rest.
fn choose(
    mut all: Vec<Candidate>,
    reachable: &mut Reachable,
    retention: Retention,
) -> Result<Vec<Item>> {
    all.sort_by_key(|one| {
        let row = if let Item::Result { row, .. } = one.item { row } else { 0 };
        Reverse((one.pinned, one.root, one.used, row))
    });
    let oldest = retention.older_than.map(|age| now().saturating_sub(age.as_secs()) as i64);
    let by_roots = retention.older_than.is_none() && retention.max_size.is_none();
    let mut dropped = Vec::new();
    for Candidate { item, used, pinned, root } in all {
        let wanted = !retention.everything
            && (root || !by_roots)
            && oldest.is_none_or(|oldest| used > oldest);
        let limit = retention.max_size.filter(|_| !pinned);
        let is_kept = match item {
            _ if !(pinned || wanted) || limit == Some(0) => false,
            Item::StateDir { size, .. } => reachable.keep(&[], size, limit)?,
            Item::Result { key, trees: [output, notes], .. } => {
                reachable.keep(&[key, output, notes], 0, limit)?
            }
        };
        if !is_kept {
            dropped.push(item);
        }
    }
    Ok(dropped)
}

/// Checkouts are quick to make again, and their links would keep removed files on the disk.
pub(super) fn remove_checkouts(root: &Path, pins: &HashSet<Digest>) -> Result<()> {
    for boot in entries(&root.join("checkouts"))? {
        let current = boot == paths::checkouts(root);
        for path in entries(&boot)? {
            if !(current && digest_in_name(&path).is_some_and(|id| pins.contains(&id))) {
                removal::remove(root, &path)?;
            }
        }
        if !current {
            fs::remove_dir(&boot).at("remove", &boot)?;
        }
    }
    Ok(())
}

/// Records go before their listings, and rows before their files: a crash leaves only garbage.
fn sweep(root: &Path, index: &Connection, dropped: &[Item], kept: &HashSet<Digest>) -> Result<()> {
    let mut rows = Vec::new();
    for item in dropped {
        match item {
            Item::StateDir { path, .. } => removal::remove(root, path)?,
            Item::Result { table, row, key, .. } => {
                rows.push(format!("DELETE FROM {table} WHERE rowid = {row} AND key = x'{key}';"));
            }
        }
    }
    for table in ["files", "dirs"] {
        let mut query = index.prepare(&format!("SELECT DISTINCT digest FROM {table}"))?;
        for digest in query.query_map([], |row| row.get::<_, Digest>(0))? {
            let digest = digest?;
            if !kept.contains(&digest) {
                rows.push(format!("DELETE FROM {table} WHERE digest = x'{digest}';"));
            }
        }
    }
    if delete(index, &rows).is_err() {
        for few in rows.chunks(ROWS_AT_ONCE) {
            index.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |_| Ok(()))?;
            delete(index, few)?;
        }
    }
    let remove_files = |folder: &PathBuf| {
        for path in entries(folder)? {
            if !digest_in_name(&path).is_some_and(|digest| kept.contains(&digest)) {
                remove_tree(&path).at("remove", &path)?;
            }
        }
        Ok(())
    };
    crate::http::in_parallel(&entries(&root.join("files"))?, REMOVERS, remove_files).map(drop)
}

fn delete(index: &Connection, statements: &[String]) -> Result<()> {
    let transaction =
        rusqlite::Transaction::new_unchecked(index, rusqlite::TransactionBehavior::Immediate)?;
    statements.iter().try_for_each(|statement| transaction.execute_batch(statement))?;
    Ok(transaction.commit()?)
}

fn digest_in_name(path: &Path) -> Option<Digest> {
    path.file_stem()?.to_str()?.rsplit('-').next()?.parse().ok()
}

/// The bytes in the files under `path`, as far as they can be read.
fn size_of(path: &Path) -> u64 {
    let entries = ignore::WalkBuilder::new(path).standard_filters(false).build();
    let sizes = entries.filter_map(|entry| entry.ok()?.metadata().ok());
    sizes.filter(fs::Metadata::is_file).map(|metadata| metadata.len()).sum()
}
