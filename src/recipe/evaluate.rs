//! From a step as written to what one of its cells asks for.

use std::sync::Arc;

use url::Url;

use super::axis::AxisValue;
use super::confine;
use super::fields::{Fields, Text};
use super::link::{Link, Role};
use super::project::Project;
use super::reference::Reference;
use super::repositories;
use super::scope::Scope;
use super::spec::{Cores, Kind, Origin, Packages, ScriptSpec, Source, Spec};
use super::step::Step;
use super::value::{Data, Entry, Value};
use super::xfail;
use crate::model::diagnostic::{Diagnostic, Result};
use crate::model::digest::Digest;
use crate::model::included::Included;
use crate::model::system::System;
use crate::model::tree::{Name, TreePath};

const DEFAULT_ROUNDS: u32 = 10;
/// For cores, shards and rounds: each costs memory before anything runs.
const MAX_COUNT: u32 = 10_000;

/// Why a cell could not be evaluated.
#[derive(Debug)]
pub(crate) struct Unevaluated {
    pub error: Diagnostic,
    /// The value at fault was made from [`AxisValue::unknown`], so a real one may do.
    pub is_guess: bool,
}

impl From<Unevaluated> for Diagnostic {
    fn from(unevaluated: Unevaluated) -> Self {
        unevaluated.error
    }
}

impl Project {
    /// `values` has one for each axis of the step.
    pub(crate) fn spec(&self, step: &Step, values: &[Arc<AxisValue>]) -> Result<Spec, Unevaluated> {
        let system = self.default_system(step);
        self.evaluate(step, values, &step.shared_spec, |fields| {
            Ok(match step.kind {
                Kind::Source => Spec::Source(Arc::new(fields.source(system)?)),
                Kind::Packages => match fields.conda(system)? {
                    Some(conda) => Spec::Source(Arc::new(conda)),
                    None => Spec::Packages(Arc::new(fields.packages(system)?)),
                },
                Kind::Diff => Spec::Diff(Arc::new(fields.diff()?)),
                Kind::Fetch | Kind::Build | Kind::Test | Kind::Bench => {
                    let mut script = fields.script(system)?;
                    script.has_emulator = self.emulators.contains_key(&script.system);
                    if let Some(file) = self.xfail_files.get(&step.name) {
                        script.xfail.extend(file.of_cell(fields)?);
                    }
                    Spec::Script(Arc::new(script))
                }
            })
        })
    }

    pub(crate) fn links(
        &self,
        step: &Step,
        values: &[Arc<AxisValue>],
    ) -> Result<Arc<[Link]>, Unevaluated> {
        self.evaluate(step, values, &step.shared_links, |fields| {
            let mut links = fields.links()?;
            if step.field("run").is_some() && !self.emulators.is_empty() {
                let system = fields.one("system", Text::parse)?;
                let system = system.as_ref().unwrap_or_else(|| self.default_system(step));
                let emulator = self.emulators.get(system).map(|it| fields.link(Role::Emulator, it));
                links.extend(emulator.transpose()?);
            }
            Ok(links.into())
        })
    }

    fn default_system(&self, step: &Step) -> &System {
        let home = step.included().map(|included| &self.included[included.project]);
        home.map_or(&self.system, |home| &home.defaults.system)
    }

    /// Fills in the reference of a listed axis, from the `values` of the axes before it.
    pub(crate) fn listing(
        &self,
        step: &Step,
        values: &[Arc<AxisValue>],
        written: &Value,
    ) -> Result<Reference> {
        Scope::new(&self.vars, &step.axes, values).reference(written)
    }

    fn evaluate<T: Clone>(
        &self,
        step: &Step,
        values: &[Arc<AxisValue>],
        shared: &std::sync::OnceLock<T>,
        read: impl FnOnce(&Fields<'_>) -> Result<T>,
    ) -> Result<T, Unevaluated> {
        if let Some(known) = shared.get() {
            return Ok(known.clone());
        }
        let fields = Fields { step, scope: Scope::new(&self.vars, &step.axes, values) };
        match read(&fields) {
            Ok(result) if fields.scope.read_axis() => Ok(result),
            Ok(result) => Ok(shared.get_or_init(|| result).clone()),
            Err(error) => Err(Unevaluated { error, is_guess: fields.scope.take_guessed() }),
        }
    }
}

impl<'a> Fields<'a> {
    fn source(&self, system: &System) -> Result<Source> {
        let origin = self.origin(system)?;
        let is_debian = matches!(origin, Origin::Debian { .. });
        Ok(Source {
            unpack: self.one("unpack", Text::boolean)?.unwrap_or(true),
            strip: self.one("strip", Text::count)?.unwrap_or(is_debian.into()),
            subdir: self.one("subdir", Text::tree_path)?.unwrap_or_default(),
            only: self.list("only", Text::glob)?,
            skip: self.list("skip", Text::glob)?,
            commit_file: self.one("commit_file", file_in_tree)?,
            included: self.included_origin()?.map(|included| included.project),
            patches: self.list("patches", Text::host_path)?,
            origin,
        })
    }

    /// The included project whose files `path`, or a `git` that is a path, names.
    fn included_origin(&self) -> Result<Option<&'a Included>> {
        let local =
            self.one("git", |git| Ok(git.included().filter(|_| !git.is_remote_repository())))?;
        Ok(self.one("path", |path| Ok(path.included()))?.or(local).flatten())
    }

    fn origin(&self, system: &System) -> Result<Origin> {
        let system = self.one("system", Text::parse)?.unwrap_or_else(|| system.clone());
        if let Some(image) = self.one("image", |text| super::image::read(text, system.clone()))? {
            return Ok(Origin::Image(image));
        }
        if let Some(path) = self.one("path", Text::host_path)? {
            return Ok(Origin::Path(path));
        }
        if let Some((url, written)) = self.one("git", Text::repository)? {
            let reference = match self.included_origin()? {
                Some(included) => own_commit(included, self.one("ref", Ok)?)?,
                None => self.one("ref", Text::word)?.unwrap_or_else(|| "HEAD".to_owned()),
            };
            return Ok(Origin::Git {
                url,
                written,
                reference,
                submodules: self.one("submodules", Text::boolean)?.unwrap_or(false),
            });
        }
        if let Some(package) = self.one("debian", Text::word)? {
            return Ok(Origin::Debian {
                package,
                suite: self.required("suite", Text::word)?,
                version: self.one("version", Text::word)?,
            });
        }
        let mirrors = self.list("url", mirror)?;
        if mirrors.is_empty() {
            return Err(self.step.span_of("url").error("`url` is empty"));
        }
        Ok(Origin::Url { mirrors, sha256: self.required("sha256", sha256)? })
    }

    fn packages(&self, system: &System) -> Result<Packages> {
        let suite = Some(self.required("suite", Text::word)?).filter(|suite| suite != "false");
        Ok(Packages {
            repositories: repositories::read(self, suite.is_some(), mirror)?,
            suite,
            install: self.set("install", Text::word)?,
            system: self.one("system", Text::parse)?.unwrap_or_else(|| system.clone()),
            base: self.one("base", Text::boolean)?.unwrap_or(true),
        })
    }

    fn script(&self, system: &System) -> Result<ScriptSpec> {
        let positive = |text: Text<'a>| text.up_to(MAX_COUNT);
        let shared_caches = self.set("shared_caches", cache_name)?;
        let mut caches = [self.set("caches", cache_name)?, shared_caches.clone()].concat();
        caches.sort();
        caches.dedup();
        Ok(ScriptSpec {
            run: self.run()?,
            shell: self.command("shell")?,
            workdir: self.one("workdir", |text| self.input_name(&text))?,
            env: self.table("env", check_variable, Text::string)?,
            system: self.one("system", Text::parse)?.unwrap_or_else(|| system.clone()),
            requires: self.set("requires", Text::word)?,
            host_cpu: !self.list("host", host_fact)?.is_empty(),
            profiles: self.set("profiles", Text::word)?,
            has_emulator: false,
            metrics: self.one("metrics", Text::output_file)?,
            cores: self.one("cores", cores)?.unwrap_or(Cores::Count(1)),
            memory: self.one("memory", Text::parse)?,
            timeout: self.one("timeout", Text::duration)?,
            incremental: self.one("incremental", Text::boolean)?.unwrap_or(false),
            caches,
            shared_caches,
            results: self.list("results", Text::output_file)?,
            shards: self.one("shards", positive)?.unwrap_or(1),
            retries: self.one("retries", Text::count)?.unwrap_or(0),
            xfail: xfail::of_step(self)?,
            devices: self.set("devices", Text::word)?,
            rounds: self.one("rounds", positive)?.unwrap_or(DEFAULT_ROUNDS),
        })
    }

    fn links(&self) -> Result<Vec<Link>> {
        let mut links = Vec::new();
        for (key, role) in [("root", Role::Root), ("runtime", Role::Runtime)] {
            let Some(list) = self.value(key) else { continue };
            for item in self.scope.items(list)? {
                if !matches!(&item.data, Data::Text(text) | Data::Plain(text) if text.is_empty()) {
                    links.push(self.link(role.clone(), item)?);
                }
            }
        }
        if let Some(inputs) = self.value("inputs") {
            let entries = inputs.entries().map_err(|error| {
                error.help("each input has a name: `inputs = { src = \"my-source\" }`")
            })?;
            for entry in entries {
                let name = Name::new(entry.key.as_bytes()).map_err(|error| {
                    entry.key_span.error(format!("`{}` cannot name an input: {error}", entry.key))
                })?;
                links.push(self.link(Role::Input(name), &entry.value)?);
            }
        }
        for (key, role) in [("revision", Role::Revision), ("of", Role::Of)] {
            if let Some(value) = self.value(key) {
                links.push(self.link(role, value)?);
            }
        }
        Ok(links)
    }

    fn link(&self, role: Role, value: &'a Value) -> Result<Link> {
        let reference = self.scope.reference(value)?;
        Ok(Link { role, reference, span: self.scope.resolve(value)?.span.clone() })
    }

    fn run(&self) -> Result<Arc<str>> {
        match self.value("run") {
            Some(Value { data: Data::Text(script), .. }) => Ok(Arc::clone(script)),
            Some(other) => Err(other
                .expected("a script in a string")
                .help("a script of several lines goes between `\"\"\"` or `'''`")),
            None => Err(self.step.span.error("this step has no `run`")),
        }
    }

    fn input_name(&self, wanted: &Text<'_>) -> Result<Name> {
        let inputs = self.step.field("inputs").map_or(Ok(&[][..]), Value::entries)?;
        let is_input = inputs.iter().any(|input| input.key == wanted.text);
        let name = Name::new(wanted.text.as_bytes()).ok().filter(|_| is_input);
        name.ok_or_else(|| {
            Diagnostic::new(format!("this step has no input named `{}`", wanted.text))
                .note("`workdir` names the input that /build starts as a copy of")
                .suggest(&wanted.text, "inputs", inputs.iter().map(|input| input.key.as_str()))
        })
    }
}

/// In an included recipe, a local repository is the included one, at the included commit.
fn own_commit(included: &Included, reference: Option<Text<'_>>) -> Result<String> {
    let commit = &included.copy.commit;
    match reference {
        Some(other) if !["HEAD", ":worktree", commit].contains(&&*other.text) => {
            let help = "name the repository by its URL to take another commit of it";
            Err(confine::outside(&included.copy).at(&other.origin.span).help(help))
        }
        _ => Ok(commit.clone()),
    }
}

fn file_in_tree(text: Text<'_>) -> Result<TreePath> {
    let empty = text.invalid("the path of a file");
    Some(text.tree_path()?).filter(|path| !path.is_empty()).ok_or(empty)
}

fn mirror(text: Text<'_>) -> Result<String> {
    // With the recipe's folder as the base, `file:a.tar` is relative as any other path is.
    let base = Url::from_directory_path(&text.origin.span.file.dir)
        .ok()
        .filter(|_| text.text.starts_with("file:"));
    match Url::options().base_url(base.as_ref()).parse(&text.text) {
        Ok(url) if matches!(url.scheme(), "http" | "https" | "file") => {
            text.confine_url(&url).map(|()| url.into())
        }
        _ => Err(text.invalid("an `http:`, `https:` or `file:` URL")),
    }
}

fn sha256(text: Text<'_>) -> Result<Digest> {
    let digest = text.text.trim().to_ascii_lowercase().parse();
    digest.map_err(|_| text.invalid("64 hexadecimal digits").help("`sha256sum FILE` prints them"))
}

fn cores(text: Text<'_>) -> Result<Cores> {
    if text.text == "all" {
        return Ok(Cores::All);
    }
    text.up_to(MAX_COUNT).map(Cores::Count).map_err(|error| error.help("\"all\" takes every core"))
}

fn host_fact(text: Text<'_>) -> Result<()> {
    match &*text.text {
        "cpu" => Ok(()),
        _ => Err(text.invalid("`cpu`").help("labels that a host must offer go in `requires`")),
    }
}

fn cache_name(text: Text<'_>) -> Result<String> {
    Name::new(text.text.as_bytes()).map_err(|_| text.invalid("a name for a folder"))?;
    text.word()
}

fn check_variable(entry: &Entry) -> Result<()> {
    let Entry { key, key_span, .. } = entry;
    if key.is_empty() || key.contains('=') {
        return Err(key_span.error(format!("`{key}` cannot name an environment variable")));
    }
    Ok(())
}
