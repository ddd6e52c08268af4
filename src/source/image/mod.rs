//! OCI and Docker images, as one tree of all their layers.
//!
//! The pin has the layers' digests and the image's variables, so its key needs no registry.

mod layer;
mod layout;
mod manifest;
mod registry;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use layer::Layer;
use layout::Layout;
use manifest::{Platform, Search};
use registry::Registry;
use serde_json::Value;

use super::lock::{Blob, ImagePin, Pin, Question};
use super::select::{Selected, Selection};
use super::version::IMAGE_VERSION;
use super::{Context, Error, Result};
use crate::model::derivation::Builtin;
use crate::model::digest::Digest;
use crate::model::root_env::RootEnv;
use crate::model::tree::Builder;
use crate::recipe::{Image, ImagePlace};
use crate::settings::Settings;
use crate::sync::locked;

const PARALLEL_LAYERS: usize = 6;

pub(super) struct Images {
    mirrors: BTreeMap<String, String>,
}

/// An image that is known exactly.
pub(super) struct Pinned {
    pin: ImagePin,
    place: ImagePlace,
    selection: Selection,
}

impl Images {
    pub(super) fn new(settings: &Settings) -> Self {
        Self { mirrors: settings.registries.clone() }
    }

    /// The pin of a local image moves when the image does. Where that is absent, the pin still
    /// gives a key, and so what a cache has for it.
    pub(super) fn pin(
        &self,
        context: &Context,
        step: &str,
        image: &Image,
        selection: Selection,
    ) -> Result<Pinned> {
        let (name, wanted) = (&name_in_lock(context, image), &Platform::of(&image.system));
        let find = || match &image.place {
            ImagePlace::Registry(it) => {
                Registry::connect(context, &self.mirrors, it)?.find(&Search { name, wanted })
            }
            ImagePlace::Local { path, tag } => {
                Layout::open(context, path)?.find(&Search { name, wanted }, tag.as_deref())
            }
        };
        let pinned = |pin| Pinned { pin, place: image.place.clone(), selection: selection.clone() };
        let answer = || {
            let new = pinned(find()?);
            if context.lock.is_written() {
                self.flatten(context, &new)?;
            }
            Ok(Pin::Image(new.pin))
        };
        let question = Question::Image { name: name.clone(), platform: wanted.to_string() };
        let ask = || match context.lock.pin(step, question.clone(), answer)? {
            Pin::Image(pin) => Ok(pinned(pin)),
            _ => unreachable!("a pin is of the same kind as its question"),
        };
        let known = ask()?;
        let is_here = matches!(&image.place, ImagePlace::Local { path, .. } if path.exists());
        if !is_here || find()? == known.pin {
            return Ok(known);
        }
        match context.lock.expire(&Pin::Image(known.pin), Error::OtherImage(name.clone())) {
            Error::Expired(_) => ask(),
            refusal => Err(refusal),
        }
    }

    pub(super) fn store(&self, context: &Context, pinned: &Pinned) -> Result<Digest> {
        let whole = self.flatten(context, pinned).map_err(|error| match &error {
            Error::Unserved(unserved) if unserved.is_gone() => {
                context.lock.expire(&Pin::Image(pinned.pin.clone()), error)
            }
            _ => error,
        })?;
        if pinned.selection.is_whole() {
            return Ok(whole);
        }
        let mut selected = Selected::new(&pinned.selection);
        selected.offer_tree(&context.store.tree(whole)?)?;
        Ok(context.store.add_tree(&selected.finish()?)?)
    }

    fn flatten(&self, context: &Context, pinned: &Pinned) -> Result<Digest> {
        context.once(pinned.layers("layers"), || {
            let mut root = Builder::default();
            self.read_layers(context, pinned)?
                .into_iter()
                .try_for_each(|layer| layer.apply(&mut root))?;
            Ok(context.store.add_tree(&root.finish())?)
        })
    }

    fn read_layers(&self, context: &Context, pinned: &Pinned) -> Result<Vec<Layer>> {
        let each = |read: &(dyn Fn(Blob) -> Result<Layer> + Sync)| {
            crate::http::in_parallel(&pinned.pin.layers, PARALLEL_LAYERS, |&blob| read(blob))
        };
        match &pinned.place {
            ImagePlace::Local { path, .. } => {
                let layout = Layout::open(context, path)?;
                each(&|blob| layout.with_blob(blob, |file| Layer::read(context, file)))
            }
            ImagePlace::Registry(image) => {
                // Only once a layer turns out not to be in the store.
                let connected = Mutex::new(None);
                let connect = || match &mut *locked(&connected) {
                    Some(registry) => Ok(Arc::clone(registry)),
                    slot => Registry::connect(context, &self.mirrors, image)
                        .map(|it| Arc::clone(slot.insert(it.into()))),
                };
                each(&|blob| {
                    let file = registry::download(context, blob, || connect()?.locate(blob))?;
                    Layer::read(context, context.store.open_file(&file)?)
                })
            }
        }
    }
}

impl Pinned {
    pub(super) fn builtin(&self) -> Builtin {
        let builtin = self.layers("image").with("image", format!("sha256:{}", self.pin.sha256));
        // The variables name paths, which `strip` and `subdir` move.
        let are_in_place = self.selection.strip == 0 && self.selection.subdir.is_empty();
        let variables =
            self.pin.env.iter().filter(|_| are_in_place).filter_map(|it| it.split_once('='));
        let is_usable = |(name, value): &(&str, &str)| {
            !name.is_empty()
                && !name.starts_with("FRIT_")
                && !name.contains('\0')
                && !value.contains('\0')
        };
        let variables =
            variables.filter(is_usable).map(|(name, value)| (name.into(), value.into()));
        RootEnv { variables: variables.collect(), programs: None }
            .add_to(self.selection.add_to(builtin))
    }

    fn layers(&self, tool: &str) -> Builtin {
        let digests = self.pin.layers.iter().map(|layer| layer.sha256.to_string());
        Builtin::new(tool, IMAGE_VERSION).with("layers", Value::from_iter(digests))
    }
}

fn name_in_lock(context: &Context, image: &Image) -> String {
    let ImagePlace::Local { path, tag } = &image.place else { return image.written.clone() };
    match (context.lock.relative(path), tag) {
        (Some(path), Some(tag)) => format!("oci:{path}:{tag}"),
        (relative, _) => relative.unwrap_or_else(|| image.written.clone()),
    }
}
