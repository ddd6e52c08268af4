//! How the servers of the Remote Execution API differ, as far as frit must know.

use std::time::Duration;

use tonic::Status;

use super::wire::Pair;

const DAY: u64 = 24 * 3600;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Dialect {
    /// Also any other engine that has the Remote Workers API.
    #[default]
    BuildGrid,
    Buildbarn,
    Buildfarm,
    NativeLink,
    BuildBuddy,
}

/// What a farm's URL may begin with, before a `+`.
pub(super) const NAMES: [(&str, Dialect); 5] = [
    ("buildgrid", Dialect::BuildGrid),
    ("buildbarn", Dialect::Buildbarn),
    ("buildfarm", Dialect::Buildfarm),
    ("nativelink", Dialect::NativeLink),
    ("buildbuddy", Dialect::BuildBuddy),
];

impl Dialect {
    /// Whether its own workers run `frit act`. They are in no roster.
    pub(crate) fn has_own_workers(self) -> bool {
        self != Self::BuildGrid
    }

    /// How long an action may take. The shipped configurations allow as much.
    pub(super) fn default_timeout(self) -> Duration {
        Duration::from_secs(if self.has_own_workers() { DAY } else { 7 * DAY })
    }

    /// The header that takes the bare token, in place of `Authorization`.
    pub(super) fn token_header(self) -> Option<&'static str> {
        (self == Self::BuildBuddy).then_some("x-buildbuddy-api-key")
    }

    /// Such workers start a command with no variables but these. Frit then has its settings and
    /// its key in `/etc/frit`.
    pub(super) fn environment(self) -> &'static [(&'static str, &'static str)] {
        match self.has_own_workers() {
            true => &[("PATH", "/usr/local/bin:/usr/bin:/bin"), ("XDG_CONFIG_HOME", "/etc")],
            false => &[],
        }
    }

    /// Says `ISA`, `OSFamily` and any number of `label` in this engine's terms. Sorted.
    pub(super) fn platform(self, properties: Vec<Pair>) -> Vec<Pair> {
        let values =
            |name| properties.iter().filter(move |it| it.name == name).map(|it| &*it.value);
        let mut platform = match self {
            Self::BuildGrid | Self::Buildbarn | Self::Buildfarm => return properties,
            // It keeps one value for each name.
            Self::NativeLink => {
                let labels = values("label").map(|it| Pair::new(&format!("label-{it}"), "yes"));
                properties.iter().filter(|it| it.name != "label").cloned().chain(labels).collect()
            }
            // It passes over names that it does not know, and an executor is in one pool.
            Self::BuildBuddy => {
                let arch = |isa| if isa == "arm-a64" { "arm64" } else { "amd64" };
                let pool = Vec::from_iter(values("label")).join("+");
                let mut platform = vec![
                    Pair::new("use-self-hosted-executors", "true"),
                    Pair::new("workload-isolation-type", "none"),
                ];
                platform.extend(values("ISA").map(|isa| Pair::new("Arch", arch(isa))));
                platform.extend(values("OSFamily").map(|os| Pair::new("OSFamily", os)));
                platform.extend((!pool.is_empty()).then(|| Pair::new("Pool", &pool)));
                platform
            }
        };
        platform.sort_by(|one, other| one.name.cmp(&other.name));
        platform
    }

    /// Whether it turned an action away for lack of a worker. The others keep it in their queues.
    pub(super) fn has_no_worker(self, status: &Status) -> bool {
        match self {
            Self::Buildbarn => status.message().contains("No workers exist"),
            Self::BuildBuddy => status.message().contains("No registered executors"),
            _ => false,
        }
    }
}
