//! Which file of a crate imports which item from which other file. Test code is left out.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use syn::visit::{self, Visit};

/// A path such as `crate::store::Store`, or a module's path from the crate's root.
type Segments = Vec<String>;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Import {
    /// Files are named from the crate's `src`.
    pub from: PathBuf,
    /// The file that defines the item, whatever re-exports lie between.
    pub to: PathBuf,
    pub item: String,
    /// The file only passes the item on, with `pub use`.
    pub re_export: bool,
}

/// The imports between the files of the library whose sources are in `src`.
pub fn imports(src: &Path) -> BTreeSet<Import> {
    let mut library = Library::default();
    library.read_file(src, Vec::new(), "lib.rs".into());
    let mut imports = BTreeSet::new();
    for (at, module) in &library.0 {
        for (paths, re_export) in [(&module.mentions, false), (&module.re_exports, true)] {
            for path in paths {
                if let Some(Found::Item(to, item)) = library.resolve(at, path, 0)
                    && to != module.file
                {
                    imports.insert(Import { from: module.file.clone(), to, item, re_export });
                }
            }
        }
    }
    imports
}

#[derive(Default)]
struct Library(BTreeMap<Segments, Module>);

enum Found {
    Module(Segments),
    Item(PathBuf, String),
}

impl Library {
    fn read_file(&mut self, src: &Path, at: Segments, file: PathBuf) {
        let text = fs::read_to_string(src.join(&file)).unwrap();
        let parsed = syn::parse_file(&text).unwrap_or_else(|e| panic!("{}: {e}", file.display()));
        if !is_test(&parsed.attrs) {
            self.read_items(src, at, file, &parsed.items);
        }
    }

    fn read_items(&mut self, src: &Path, at: Segments, file: PathBuf, items: &[syn::Item]) {
        let mut module = Module { file: file.clone(), ..Module::default() };
        for item in items {
            let (attributes, name) = heading(item);
            if is_test(attributes) {
                continue;
            }
            let syn::Item::Mod(child) = item else {
                module.defines.extend(name.map(ToString::to_string));
                module.visit_item(item);
                continue;
            };
            let at = [&at[..], &[child.ident.to_string()]].concat();
            let stem = PathBuf::from_iter(&at);
            match &child.content {
                Some((_, items)) => self.read_items(src, at, file.clone(), items),
                None if src.join(&stem).with_extension("rs").exists() => {
                    self.read_file(src, at, stem.with_extension("rs"));
                }
                None => self.read_file(src, at, stem.join("mod.rs")),
            }
        }
        self.0.insert(at, module);
    }

    /// What `path` means in the module `at`. `None` for local variables and other crates' items.
    fn resolve(&self, at: &[String], path: &[String], depth: u32) -> Option<Found> {
        let Some((name, rest)) = path.split_first() else {
            return Some(Found::Module(at.to_vec()));
        };
        match name.as_str() {
            "crate" => return self.resolve(&[], rest, depth),
            "self" => return self.resolve(at, rest, depth),
            "super" => return self.resolve(at.split_last()?.1, rest, depth),
            // `use name;` and globs can lead back to themselves.
            _ if depth > 6 => return None,
            _ => {}
        }
        let module = &self.0[at];
        let child = [at, std::slice::from_ref(name)].concat();
        let is_child = self.0.contains_key(&child);
        // A function may have a module's name, as after `pub use run::run`.
        if is_child && !rest.is_empty() {
            return self.resolve(&child, rest, depth);
        }
        if module.defines.contains(name) {
            return Some(Found::Item(module.file.clone(), name.clone()));
        }
        if let Some(target) = module.uses.get(name) {
            return self.resolve(at, &[target, rest].concat(), depth + 1);
        }
        if is_child {
            return Some(Found::Module(child));
        }
        module.globs.iter().find_map(|glob| match self.resolve(at, glob, depth + 2)? {
            Found::Module(other) => self.resolve(&other, path, depth + 1),
            Found::Item(..) => None,
        })
    }
}

#[derive(Default)]
struct Module {
    file: PathBuf,
    defines: BTreeSet<String>,
    uses: BTreeMap<String, Segments>,
    globs: Vec<Segments>,
    /// The paths in the module's code, and in its private `use` items.
    mentions: BTreeSet<Segments>,
    re_exports: BTreeSet<Segments>,
}

impl Module {
    fn add_use(&mut self, prefix: &[String], tree: &syn::UseTree, public: bool) {
        let joined = |last: &syn::Ident| [prefix, &[last.to_string()]].concat();
        let (path, name) = match tree {
            syn::UseTree::Path(step) => {
                return self.add_use(&joined(&step.ident), &step.tree, public);
            }
            syn::UseTree::Group(group) => {
                return group.items.iter().for_each(|tree| self.add_use(prefix, tree, public));
            }
            syn::UseTree::Glob(_) => return self.globs.push(prefix.to_vec()),
            syn::UseTree::Name(last) if last.ident == "self" => {
                (prefix.to_vec(), prefix[prefix.len() - 1].clone())
            }
            syn::UseTree::Name(last) => (joined(&last.ident), last.ident.to_string()),
            syn::UseTree::Rename(last) => (joined(&last.ident), last.rename.to_string()),
        };
        self.uses.insert(name, path.clone());
        if public { &mut self.re_exports } else { &mut self.mentions }.insert(path);
    }
}

impl Visit<'_> for Module {
    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.add_use(&[], &item.tree, !matches!(item.vis, syn::Visibility::Inherited));
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.mentions.insert(path.segments.iter().map(|s| s.ident.to_string()).collect());
        visit::visit_path(self, path);
    }

    fn visit_impl_item_fn(&mut self, function: &syn::ImplItemFn) {
        if !is_test(&function.attrs) {
            visit::visit_impl_item_fn(self, function);
        }
    }

    /// A macro's arguments need not be Rust, so paths are picked from their text.
    fn visit_macro(&mut self, call: &syn::Macro) {
        let text = call.tokens.to_string().replace(" :: ", "::");
        let words = text.split(|c: char| !c.is_alphanumeric() && c != '_' && c != ':');
        let paths = words.filter(|word| word.contains("::"));
        self.mentions.extend(paths.map(|path| path.split("::").map(str::to_owned).collect()));
        visit::visit_macro(self, call);
    }
}

/// An item's attributes, and the name that it defines.
fn heading(item: &syn::Item) -> (&[syn::Attribute], Option<&syn::Ident>) {
    match item {
        syn::Item::Const(item) => (&item.attrs, Some(&item.ident)),
        syn::Item::Enum(item) => (&item.attrs, Some(&item.ident)),
        syn::Item::Fn(item) => (&item.attrs, Some(&item.sig.ident)),
        syn::Item::Macro(item) => (&item.attrs, item.ident.as_ref()),
        syn::Item::Static(item) => (&item.attrs, Some(&item.ident)),
        syn::Item::Struct(item) => (&item.attrs, Some(&item.ident)),
        syn::Item::Trait(item) => (&item.attrs, Some(&item.ident)),
        syn::Item::Type(item) => (&item.attrs, Some(&item.ident)),
        syn::Item::Union(item) => (&item.attrs, Some(&item.ident)),
        syn::Item::Impl(item) => (&item.attrs, None),
        syn::Item::Mod(item) => (&item.attrs, None),
        syn::Item::Use(item) => (&item.attrs, None),
        _ => (&[], None),
    }
}

fn is_test(attributes: &[syn::Attribute]) -> bool {
    let mut lists = attributes.iter().filter_map(|attribute| attribute.meta.require_list().ok());
    lists.any(|list| list.path.is_ident("cfg") && list.tokens.to_string() == "test")
}
