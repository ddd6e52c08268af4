//! A software bill of materials in SPDX 2.3.

use serde_json::{Value, json};

use super::materials::{Exported, Material, Role};
use crate::history::timestamp;
use crate::model::digest::Digest;

const DOCUMENT: &str = "SPDXRef-DOCUMENT";
const EXPORT: &str = "SPDXRef-export";
const UNKNOWN: &str = "NOASSERTION";

pub(super) fn sbom(exported: &Exported) -> Value {
    let Exported { file_name, sha256, manifest, reference, record, .. } = exported;
    let mut packages = vec![json!({
        "SPDXID": EXPORT,
        "name": reference,
        "packageFileName": file_name,
        "primaryPackagePurpose": if manifest.is_some() { "CONTAINER" } else { "ARCHIVE" },
        "checksums": checksums(*sha256),
        "downloadLocation": UNKNOWN,
        "filesAnalyzed": false,
    })];
    let mut relationships = vec![relationship(DOCUMENT, "DESCRIBES", EXPORT)];
    for (index, material) in exported.materials.iter().enumerate() {
        let id = &format!("SPDXRef-{index}");
        packages.push(package(id, material));
        relationships.push(match material.role {
            Role::Shipped => relationship(EXPORT, "CONTAINS", id),
            Role::Source => relationship(EXPORT, "GENERATED_FROM", id),
            Role::Tool => relationship(id, "BUILD_DEPENDENCY_OF", EXPORT),
        });
    }
    let mut document = json!({
        "spdxVersion": "SPDX-2.3",
        "dataLicense": "CC0-1.0",
        "SPDXID": DOCUMENT,
        "name": format!("{} {reference}", exported.project),
        "creationInfo": {
            "created": timestamp(record.finished),
            "creators": [concat!("Tool: frit-", env!("CARGO_PKG_VERSION"))],
        },
        "packages": packages,
        "relationships": relationships,
    });
    // Different documents need different namespaces, and a random one could not be reproduced.
    let digest = Digest::of(document.to_string().as_bytes());
    document["documentNamespace"] = format!("urn:frit:sbom:{digest}").into();
    document
}

fn package(id: &str, material: &Material) -> Value {
    let mut package = json!({
        "SPDXID": id,
        "name": material.name,
        "downloadLocation": material.location.as_deref().unwrap_or(UNKNOWN),
        "filesAnalyzed": false,
    });
    if let Some(version) = &material.version {
        package["versionInfo"] = json!(version);
    }
    if let Some(sha256) = material.sha256 {
        package["checksums"] = checksums(sha256);
    }
    if let Some(purl) = &material.purl {
        package["externalRefs"] = json!([
            {"referenceCategory": "PACKAGE-MANAGER", "referenceType": "purl", "referenceLocator": purl}
        ]);
    }
    if let Some(tree) = material.tree {
        let modified =
            if material.is_modified { ", with patches or uncommitted edits" } else { "" };
        package["sourceInfo"] = format!("frit tree {tree}{modified}").into();
    }
    package
}

fn checksums(sha256: Digest) -> Value {
    json!([{"algorithm": "SHA256", "checksumValue": sha256}])
}

fn relationship(from: &str, kind: &str, to: &str) -> Value {
    json!({"spdxElementId": from, "relationshipType": kind, "relatedSpdxElement": to})
}
