//! An in-toto statement with SLSA v1 provenance.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::materials::{Exported, Material, escaped};
use crate::history::timestamp;

pub(super) fn provenance(exported: &Exported) -> Value {
    let Exported { file_name, sha256, manifest, project, reference, record, .. } = exported;
    let mut subjects = vec![json!({"name": file_name, "digest": {"sha256": sha256}})];
    subjects.extend(manifest.map(|digest| json!({"name": "image", "digest": {"sha256": digest}})));
    let variables: BTreeMap<String, String> = exported.variables.iter().cloned().collect();
    json!({
        "_type": "https://in-toto.io/Statement/v1",
        "subject": subjects,
        "predicateType": "https://slsa.dev/provenance/v1",
        "predicate": {
            "buildDefinition": {
                "buildType": "urn:frit:build-type:1",
                "externalParameters":
                    {"project": project, "reference": reference, "variables": variables},
                "internalParameters": {
                    "key": record.key,
                    "output": record.output,
                    "derivation": record.derivation,
                    "caches": record.caches,
                },
                "resolvedDependencies": Value::from_iter(exported.materials.iter().map(resource)),
            },
            "runDetails": {
                "builder": {"id": format!("urn:frit:builder:{}", escaped(&record.builder))},
                "metadata": {
                    "startedOn": timestamp(record.finished.saturating_sub(record.seconds as u64)),
                    "finishedOn": timestamp(record.finished),
                },
            },
        },
    })
}

fn resource(material: &Material) -> Value {
    let digests = [
        ("sha256", material.sha256.map(|digest| digest.to_string())),
        ("gitCommit", material.commit.clone()),
        ("fritTree", material.tree.map(|digest| digest.to_string())),
    ];
    let known = digests.into_iter().filter_map(|(kind, digest)| Some((kind, digest?)));
    let mut resource = json!({"name": material.name, "digest": Value::from_iter(known)});
    if let Some(uri) = material.purl.as_ref().or(material.location.as_ref()) {
        resource["uri"] = json!(uri);
    }
    if material.is_modified {
        resource["annotations"] = json!({"modified": true});
    }
    resource
}
