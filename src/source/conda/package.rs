//! Unpacks one `.conda` or `.tar.bz2` file, and reads what its `info` folder says.

use std::io::{BufReader, Read, Seek, SeekFrom};

use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::model::derivation::Builtin;
use crate::model::digest::Digest;
use crate::model::tree::{Builder, File, Node, Tree, TreePath};
use crate::source::archive::unpack_tar;
use crate::source::entries::damaged;
use crate::source::lock::CondaFile;
use crate::source::select::Selection;
use crate::source::version::CONDA_VERSION;
use crate::source::{Context, Error, Result};
use crate::store::Store;

const MAX_INFO: u64 = 64 << 20;
/// What a line of `has_prefix` means if it has only a path.
const OLD_PLACEHOLDER: &str = "/opt/anaconda1anaconda2anaconda3";

pub(super) struct Package<'a> {
    pub(super) file: &'a CondaFile,
    /// With `info`.
    pub(super) tree: Tree,
}

/// A file that holds the prefix in which the package was built.
#[derive(Debug, PartialEq)]
pub(super) struct Placeholder {
    pub(super) path: String,
    pub(super) text: String,
    pub(super) is_binary: bool,
}

/// `info/index.json`.
#[derive(Deserialize)]
pub(super) struct Index {
    /// `"python"`, `"generic"`, or in old packages `true`.
    #[serde(default)]
    pub(super) noarch: serde_json::Value,
    pub(super) python_site_packages_path: Option<String>,
}

#[derive(Deserialize)]
struct Paths {
    paths: Vec<PathEntry>,
}

#[derive(Deserialize)]
struct PathEntry {
    #[serde(rename = "_path")]
    path: String,
    prefix_placeholder: Option<String>,
    file_mode: Option<String>,
}

#[derive(Deserialize)]
struct Link {
    #[serde(default)]
    noarch: Noarch,
}

#[derive(Default, Deserialize)]
struct Noarch {
    #[serde(default)]
    entry_points: Vec<String>,
}

/// Every tree that has the package shares the unpacking.
pub(super) fn unpack<'a>(
    context: &Context,
    file: &'a CondaFile,
    download: impl Fn() -> Result<File>,
) -> Result<Package<'a>> {
    let work = Builtin::new("conda-package", CONDA_VERSION).with("sha256", file.sha256.to_string());
    let tree = context.once(work, || {
        let packed = download()?;
        contents(context, packed).map_err(|cause| in_package(file, cause))
    })?;
    Ok(Package { file, tree: context.store.tree(tree)? })
}

pub(super) fn in_package(file: &CondaFile, cause: Error) -> Error {
    match cause.is_step_fault() {
        true => Error::Package { name: file.name.clone(), cause: cause.into() },
        false => cause,
    }
}

fn contents(context: &Context, packed: File) -> Result<Digest> {
    let open = || context.store.open_file(&packed);
    let mut start = Vec::new();
    open()?.take(2).read_to_end(&mut start)?;
    let tars = if start == b"PK" { members(open()?)? } else { vec![(0, packed.size)] };
    let mut whole = Builder::default();
    for (start, size) in tars {
        whole.overlay(&unpack_tar(context, &Selection::default(), || {
            let mut file = open()?;
            file.seek(SeekFrom::Start(start))?;
            Ok(file.take(size))
        })?)?;
    }
    Ok(context.store.add_tree(&whole.finish())?)
}

/// Where the two tar files of a `.conda` file start, and their sizes. The format has them stored
/// in the zip file as they are.
fn members(file: std::fs::File) -> Result<Vec<(u64, u64)>> {
    let mut archive = zip::ZipArchive::new(BufReader::new(file)).map_err(damaged)?;
    let mut find = |prefix: &str| {
        for index in 0..archive.len() {
            let member = archive.by_index_raw(index).map_err(damaged)?;
            if member.name().is_ok_and(|name| name.starts_with(prefix))
                && member.compression() == zip::CompressionMethod::Stored
                && let Some(start) = member.data_start()
            {
                return Ok((start, member.size()));
            }
        }
        Err(Error::Malformed(format!("it has no {prefix}*.tar.zst that is stored uncompressed")))
    };
    Ok(vec![find("pkg-")?, find("info-")?])
}

impl Package<'_> {
    pub(super) fn index(&self, store: &Store) -> Result<Index> {
        let absent = || Error::Malformed("it has no info/index.json".to_owned());
        self.document(store, "info/index.json")?.ok_or_else(absent)
    }

    pub(super) fn placeholders(&self, store: &Store) -> Result<Vec<Placeholder>> {
        let Some(Paths { paths }) = self.document(store, "info/paths.json")? else {
            let list = self.read(store, "info/has_prefix")?.unwrap_or_default();
            return Ok(String::from_utf8_lossy(&list).lines().filter_map(listed).collect());
        };
        let placeholder = |PathEntry { path, prefix_placeholder, file_mode }| {
            let text = prefix_placeholder.filter(|text| !text.is_empty())?;
            Some(Placeholder { path, text, is_binary: file_mode.as_deref() == Some("binary") })
        };
        Ok(paths.into_iter().filter_map(placeholder).collect())
    }

    /// Each is `PROGRAM = MODULE:FUNCTION`.
    pub(super) fn entry_points(&self, store: &Store) -> Result<Vec<String>> {
        let link: Option<Link> = self.document(store, "info/link.json")?;
        Ok(link.map(|link| link.noarch.entry_points).unwrap_or_default())
    }

    fn document<T: DeserializeOwned>(&self, store: &Store, path: &str) -> Result<Option<T>> {
        let parse = |bytes: Vec<u8>| serde_json::from_slice(&bytes);
        let document = self.read(store, path)?.map(parse).transpose();
        document.map_err(|error| Error::malformed(format!("{path} cannot be read: {error}")))
    }

    fn read(&self, store: &Store, path: &str) -> Result<Option<Vec<u8>>> {
        match self.tree.get(&TreePath::parse(path)?) {
            Ok(Node::File(file)) if file.size <= MAX_INFO => Ok(Some(store.read_file(&file)?)),
            Ok(_) => Err(Error::Malformed(format!("{path} is not a file of at most 64 MiB"))),
            Err(_) => Ok(None),
        }
    }
}

/// A line of `has_prefix`: `PLACEHOLDER MODE PATH`, or a path alone. Either may be in quotes.
fn listed(line: &str) -> Option<Placeholder> {
    let line = Some(line.trim()).filter(|line| !line.is_empty() && !line.starts_with('#'))?;
    let with = |mode, is_binary| line.split_once(mode).map(|(text, path)| (text, path, is_binary));
    let (text, path, is_binary) =
        with(" text ", false).or(with(" binary ", true)).unwrap_or((OLD_PLACEHOLDER, line, false));
    let [text, path] = [text, path].map(|part| part.trim_matches('"').to_owned());
    (!text.is_empty()).then_some(Placeholder { path, text, is_binary })
}
