//! The variables that a layer brings to the steps that have it in their root.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Deserialize;

use super::derivation::{Builtin, Derivation};

/// The `PATH` of a step whose root and recipe set none.
pub(crate) const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

/// It travels in the layer's own derivation, so a machine that has only the record knows it.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct RootEnv {
    pub(crate) variables: BTreeMap<String, String>,
    /// A folder that goes to the front of `PATH`, whichever layer sets that.
    pub(crate) programs: Option<String>,
}

impl RootEnv {
    pub(crate) fn add_to(self, mut builtin: Builtin) -> Builtin {
        if !self.variables.is_empty() {
            builtin = builtin.with("env", serde_json::Value::from_iter(self.variables));
        }
        self.programs.into_iter().fold(builtin, |builtin, folder| builtin.with("programs", folder))
    }

    /// Returns `None` if the derivation's tree brings no variable.
    pub(crate) fn of(derivation: &Derivation) -> Option<Arc<Self>> {
        let Derivation::Builtin(Builtin { parameters, .. }) = derivation else { return None };
        let variables = parameters.get("env").and_then(|env| Deserialize::deserialize(env).ok());
        let programs = parameters.get("programs").and_then(|folder| folder.as_str());
        let env =
            Self { variables: variables.unwrap_or_default(), programs: programs.map(Into::into) };
        (env != Self::default()).then(|| Arc::new(env))
    }

    /// The variables of a whole root. Of its `layers`, a later one wins.
    pub(crate) fn merge<'a>(layers: impl Iterator<Item = &'a Self>) -> BTreeMap<String, String> {
        let (mut variables, mut folders) = (BTreeMap::new(), Vec::new());
        for layer in layers {
            variables.extend(layer.variables.clone());
            folders.extend(&layer.programs);
        }
        for folder in folders {
            let path = variables.get("PATH").map_or(DEFAULT_PATH, String::as_str);
            let others = path.split(':').filter(|other| other != folder);
            let path = Vec::from_iter([folder.as_str()].into_iter().chain(others)).join(":");
            variables.insert("PATH".to_owned(), path);
        }
        variables
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn programs_go_before_the_path_of_any_layer_and_only_once() {
        let programs = RootEnv { programs: Some("/opt/bin".into()), ..RootEnv::default() };
        let variables = [("PATH".into(), "/image:/opt/bin".into())].into();
        let image = RootEnv { variables, programs: None };
        let merged = RootEnv::merge([&programs, &image, &programs].into_iter());
        assert_eq!(merged["PATH"], "/opt/bin:/image");
        assert_eq!(
            RootEnv::merge([&programs].into_iter())["PATH"],
            format!("/opt/bin:{DEFAULT_PATH}")
        );
    }
}
