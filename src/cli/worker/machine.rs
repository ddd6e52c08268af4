//! What a worker has in place of a project.

use std::ffi::OsString;

use crate::cache::{self, Caches, Keys};
use crate::cli::options::{Common, with_variable};
use crate::cli::{Result, output, session};
use crate::exec::Host;
use crate::model::digest::Digest;
use crate::model::event::{Event, Events};
use crate::model::fault::Fault;
use crate::results::printable_lines;
use crate::settings::Settings;
use crate::store::Store;
use crate::sys;

#[derive(clap::Args)]
pub(super) struct Offer {
    /// What results call this worker [default: the host's name and a suffix for the store]
    #[arg(long, value_name = "NAME")]
    name: Option<String>,
    /// Also run steps of the other architecture, under qemu, for clients that give --emulate
    #[arg(long)]
    emulate: bool,
}

pub(super) struct Machine {
    pub(super) settings: Settings,
    pub(super) store: Store,
    pub(super) keys: Keys,
    pub(super) events: Events,
    caches: Vec<String>,
    trust: Vec<String>,
    pub(super) host: Host,
    pub(super) cores: u32,
}

impl Machine {
    pub(super) fn open(common: &Common, offer: &Offer) -> Result<Self> {
        let mut settings = session::settings()?;
        let store = Store::open(&session::store_path(common, &settings)?)?;
        let suffix = Digest::of(store.path().as_os_str().as_encoded_bytes()).to_string();
        let name = offer.name.clone().or(settings.name.take());
        let name = name.unwrap_or_else(|| format!("{}-{}", sys::host_name(), &suffix[..4]));
        if name.is_empty() || name.contains('/') {
            return Err(Fault::user("a worker's name may not be empty, or hold a slash").into());
        }
        settings.name = Some(name);
        let trust = with_variable(&common.trust, "FRIT_TRUST");
        Ok(Self {
            keys: Keys::load(&settings, &trust)?,
            events: Events::new(say),
            caches: session::cache_urls(common, &settings, None),
            host: Host::new(&settings, &with_variable(&common.label, "FRIT_LABEL"))
                .emulating(offer.emulate),
            cores: session::cores(common, &settings),
            settings,
            store,
            trust,
        })
    }

    pub(super) fn caches(&self, project: &str) -> std::result::Result<Caches<'_>, Fault> {
        if self.caches.is_empty() {
            return Err(cache::Error::NoCache("a worker").into());
        }
        let options = cache::Options { push: true, offline: false, project: project.to_owned() };
        let Self { store, settings, keys, events, caches, .. } = self;
        Ok(Caches::open(store, settings, keys, events, caches, options)?)
    }

    pub(super) fn act_options(&self) -> Vec<OsString> {
        let each = |flag: &str, values: &[String]| -> Vec<OsString> {
            values.iter().map(|value| format!("--{flag}={value}").into()).collect()
        };
        let labels = Vec::from_iter(self.host.labels.iter().cloned());
        [
            vec!["--store".into(), self.store.path().into()],
            each("name", std::slice::from_ref(&self.host.name)),
            each("cache", &self.caches),
            each("trust", &self.trust),
            each("label", &labels),
            Vec::from_iter(self.host.emulate.then(|| "--emulate".into())),
        ]
        .concat()
    }
}

fn say(event: Event) {
    match event {
        Event::Note(text) => output::tell(&format!("{}\n", printable_lines(text))),
        Event::Warning(text) => output::tell(&format!("warning: {}\n", printable_lines(text))),
        _ => {}
    }
}
