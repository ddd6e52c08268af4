//! The files that start a project: a recipe for the checkout that is there, or a small example.

mod build_system;

use std::io::Write;
use std::path::Path;

use build_system::BuildSystem;

use crate::model::fault::{Fault, Result};
use crate::model::system::System;
use crate::recipe::{PROJECT_FILE, json_schema};
use crate::sys::RealPath;

const SCHEMA_FILE: &str = "frit.schema.json";
/// Files that mark the folder of an earlier build by CMake, Meson or Cargo.
const BUILD_FOLDER_MARKS: [&str; 3] = ["CMakeCache.txt", "meson-private", "CACHEDIR.TAG"];

pub(crate) struct Started {
    pub(crate) files: Vec<&'static str>,
    /// The name of the build system that was found.
    pub(crate) found: Option<&'static str>,
    pub(crate) has_tests: bool,
}

/// Overwrites nothing.
pub(crate) fn start(folder: &Path) -> Result<Started> {
    let system = BuildSystem::find(folder)?;
    let mut files = match &system {
        Some(system) => vec![(PROJECT_FILE, recipe_for(system, folder)?)],
        None => vec![
            (PROJECT_FILE, include_str!("hello.toml").to_owned()),
            ("hello/hello.c", include_str!("hello.c").to_owned()),
        ],
    };
    let exists = |name: &str| folder.join(name).symlink_metadata().is_ok();
    if let Some((name, _)) = files.iter().find(|(name, _)| exists(name)) {
        let path = folder.join(name);
        return Err(Fault::user(format!("{} exists already; nothing was written", path.display())));
    }
    fs_err::create_dir_all(if system.is_some() {
        folder.to_owned()
    } else {
        folder.join("hello")
    })?;
    let whole = folder.real_path()?;
    let name = whole.file_name().map_or("project".into(), |name| name.to_string_lossy());
    let plain = name.replace(|c: char| !c.is_alphanumeric() && !"._-".contains(c), "-");
    let recipe =
        files[0].1.replacen("@SYSTEM@", System::host().as_str(), 1).replacen("@NAME@", &plain, 1);
    files[0].1 = format!("#:schema ./{SCHEMA_FILE}\n\n{recipe}");
    if !exists(SCHEMA_FILE) {
        files.push((SCHEMA_FILE, format!("{:#}\n", json_schema())));
    }
    for (name, text) in &files {
        fs_err::File::create_new(folder.join(name))?.write_all(text.as_bytes())?;
    }
    Ok(Started {
        files: files.iter().map(|(name, _)| *name).collect(),
        found: system.as_ref().map(|system| system.name),
        has_tests: system.is_none_or(|system| system.test.is_some()),
    })
}

fn recipe_for(system: &BuildSystem, folder: &Path) -> Result<String> {
    let mut skip = Vec::new();
    for entry in fs_err::read_dir(folder)? {
        let path = entry?.path();
        if BUILD_FOLDER_MARKS.iter().any(|mark| path.join(mark).exists()) {
            skip.extend(path.file_name().and_then(|name| name.to_str()).map(globset::escape));
        }
    }
    // Such a name would be read as an expression.
    skip.retain(|name| !name.contains('$'));
    skip.sort();
    skip.push(SCHEMA_FILE.into());

    let mut recipe = include_str!("checkout.toml").to_owned();
    if let Some(test) = &system.test {
        let results = system.report.map(|name| format!("results = \"{name}\"\n"));
        let tests = include_str!("tests.toml").replace("@RESULTS@", &results.unwrap_or_default());
        recipe += &tests.replace("@TEST@", test);
    }
    let (fetch, inputs) = match system.has_crates {
        true => (include_str!("crates.toml"), ", crates = \"crates\""),
        false => ("", ""),
    };
    Ok(recipe
        .replace("@PACKAGES@", &toml::Value::from(system.packages.clone()).to_string())
        .replace("@FETCH@", fetch)
        .replace("@INPUTS@", inputs)
        .replace("@BUILD@", &system.build)
        .replace("@SKIP@", &toml::Value::from(skip).to_string()))
}
