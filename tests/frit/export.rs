//! `frit export`, read back by GNU tar, skopeo, umoci, SPDX's validator and in-toto's schemas.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::Value;

use crate::harness::{Project, Ran, tool};
use crate::origins::{Repository, sha256};

/// `libs` has `/lib` as a link, and `tool` has it as a folder.
const RECIPE: &str = r#"
[packages.libs]
suite = "test"
install = ["libx++"]
base = false

[packages.compiler]
suite = "test"
install = ["cc"]
base = false

[source.src]
debian = "hello"
suite = "test"

[build.tool]
root = ["compiler", "sh"]
inputs = { src = "src" }
runtime = ["libs"]
run = '''
long=$(printf %0120d 0)
mkdir -p /out/lib /out/usr/bin /out/empty /out/$long
cp /in/src/main /out/usr/bin/tool; chmod +x /out/usr/bin/tool
echo own > /out/lib/own.so; echo deep > /out/$long/$long
ln -s .//$long/./$long /out/link
'''
"#;

/// Parses strictly with the published protobuf definitions, then applies in-toto's own rules.
const CHECK_PROVENANCE: &str = "
import json, sys
from google.protobuf.json_format import ParseDict
from in_toto_attestation.predicates.provenance.v1 import provenance_pb2
from in_toto_attestation.v1 import resource_descriptor, statement, statement_pb2
document = json.load(open(sys.argv[1]))
statement.Statement.copy_from_pb(ParseDict(document, statement_pb2.Statement())).validate()
provenance = ParseDict(document['predicate'], provenance_pb2.Provenance())
for one in provenance.build_definition.resolved_dependencies:
    resource_descriptor.ResourceDescriptor.copy_from_pb(one).validate()
print(provenance.run_details.builder.id)
";

fn with_packages() -> (Project, Repository) {
    let project = Project::new(RECIPE);
    let mut repository = Repository::new(&project);
    repository.package("libx++", "1:2.0+b1", "amd64", "", &["./usr/lib/libx.so: x"]);
    repository.package("cc", "14.2", "amd64", "", &["./usr/share/cc: cc"]);
    repository.source("hello", "1.0", &["hello-1.0/main: main"]);
    repository.publish(1);
    (project, repository)
}

#[track_caller]
fn outside_tool(project: &Project, name: &str, arguments: &[&str]) -> String {
    let output = Command::new(tool(name)).args(arguments).current_dir(project.dir()).output();
    Ran::from(output.unwrap()).ok().stdout
}

fn json(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

#[track_caller]
fn assert_is_the_tool_with_its_runtime(project: &Project, top: &str) {
    let path = |name: &str| project.path(&format!("{top}/{name}"));
    let long = "0".repeat(120);
    assert_eq!(path("lib").read_link().unwrap().as_os_str(), "usr/lib");
    assert_eq!(path("link").read_link().unwrap().as_os_str(), &*format!(".//{long}/./{long}"));
    for (name, text) in [("lib/own.so", "own"), ("lib/libx.so", "x"), ("link", "deep")] {
        assert_eq!(fs::read_to_string(path(name)).unwrap().trim(), text);
    }
    assert_ne!(path("usr/bin/tool").metadata().unwrap().permissions().mode() & 0o100, 0);
    assert!(path("empty").is_dir() && !path("usr/share/cc").exists());
}

#[test]
fn a_tar_holds_the_output_over_its_runtime_and_is_the_same_from_any_machine() {
    let (project, repository) = with_packages();
    let other = project.machine("other");
    other.settings(&repository.settings());
    for name in ["tool.tar", "tool.tar.zst", "tool.tar.gz"] {
        let printed = project.frit(&["export", "tool", "--out", name]).ok().stdout;
        assert_eq!(
            printed,
            format!("{}  {name}\n", sha256(&fs::read(project.path(name)).unwrap()))
        );
        assert_eq!(other.frit(&["export", "tool", "--out", name]).ok().stdout, printed);
    }
    let unpacked = zstd::decode_all(&fs::read(project.path("tool.tar.zst")).unwrap()[..]).unwrap();
    assert!(unpacked == fs::read(project.path("tool.tar")).unwrap());

    outside_tool(&project, "tar", &["--extract", "--file=tool.tar.gz", "--one-top-level=files"]);
    assert_is_the_tool_with_its_runtime(&project, "files");
    let listing = outside_tool(&project, "tar", &["--list", "--utc", "--file=tool.tar"]);
    let is_fixed = |line: &str| line.contains(" 0/0 ") && line.contains(" 1980-01-01 00:00");
    assert!(listing.lines().all(is_fixed), "{listing}");

    project.frit(&["export", "tool/usr", "--no-runtime", "--out", "part.tar"]).ok();
    assert_eq!(outside_tool(&project, "tar", &["--list", "--file=part.tar"]), "bin/\nbin/tool\n");
}

#[test]
fn an_image_is_copied_by_skopeo_and_unpacked_by_umoci() {
    let (project, _repository) = with_packages();
    let export =
        ["export", "tool", "--format=oci", "--out=image.tar", "--tag=v1", "--entrypoint=tool"];
    let exported = project.json(&export).ok().document();
    assert_eq!(project.json(&export).ok().document(), exported);

    let image = json(&outside_tool(&project, "skopeo", &["inspect", "oci-archive:image.tar:v1"]));
    assert_eq!(image["Digest"], format!("sha256:{}", exported["manifest"].as_str().unwrap()));
    assert!(image["Architecture"] == "amd64" && image["Os"] == "linux", "{image}");
    assert_eq!(image["Layers"].as_array().unwrap().len(), 2);

    let copy = ["--insecure-policy", "copy", "oci-archive:image.tar:v1", "oci:layout:v1"];
    outside_tool(&project, "skopeo", &copy);
    outside_tool(&project, "umoci", &["unpack", "--rootless", "--image", "layout:v1", "bundle"]);
    assert_is_the_tool_with_its_runtime(&project, "bundle/rootfs");
    let tmp = project.path("bundle/rootfs/tmp").metadata().unwrap();
    assert_eq!(tmp.permissions().mode() & 0o7777, 0o1777);
    assert_eq!(json(&project.read("bundle/config.json"))["process"]["args"][0], "tool");
}

#[test]
fn provenance_and_the_bill_of_materials_are_valid_and_name_the_real_builder() {
    let (project, repository) = with_packages();
    let (ci, cache) = (project.machine("ci"), project.outside("cache"));
    ci.settings(&repository.settings());
    let key = ci.key();
    let export = ["export", "tool", "--out=tool.tar", "--provenance=p.json", "--sbom=s.spdx.json"];
    ci.frit(&[&export[..], &["--cache", &cache, "--push"]].concat()).ok();
    let documents = || [project.read("p.json"), project.read("s.spdx.json")];
    let first = documents();
    project.frit(&[&export[..], &["--cache", &cache, "--trust", &key]].concat()).ok();
    assert_eq!(documents(), first);
    assert!(
        !first.concat().contains("127.0.0.1") && !first.concat().contains(&project.outside(""))
    );

    let builder = outside_tool(&project, "in-toto-python", &["-c", CHECK_PROVENANCE, "p.json"]);
    assert_eq!(builder, "urn:frit:builder:ci\n");
    let [provenance, sbom] = first.map(|text| json(&text));
    let digest = sha256(&fs::read(project.path("tool.tar")).unwrap());
    assert_eq!(provenance["subject"][0]["digest"]["sha256"], digest);

    outside_tool(&project, "pyspdxtools", &["--infile", "s.spdx.json"]);
    let described = |name: &str| {
        let packages = sbom["packages"].as_array().unwrap();
        let package = packages.iter().find(|package| package["name"] == name).unwrap();
        let mut relationships = sbom["relationships"].as_array().unwrap().iter();
        let id = &package["SPDXID"];
        let its =
            relationships.find(|it| it["spdxElementId"] == *id || it["relatedSpdxElement"] == *id);
        let purl = &package["externalRefs"][0]["referenceLocator"];
        format!("{} {purl}", its.unwrap()["relationshipType"]).replace('"', "")
    };
    let libx = "pkg:deb/debian/libx%2B%2B@1:2.0%2Bb1?distro=debian-test";
    assert_eq!(described("libx++"), format!("CONTAINS {libx}"));
    assert_eq!(described("cc"), "BUILD_DEPENDENCY_OF pkg:deb/debian/cc@14.2?distro=debian-test");
    let hello = "pkg:deb/debian/hello@1.0-1?arch=source&distro=debian-test";
    assert_eq!(described("hello"), format!("GENERATED_FROM {hello}"));
}

#[test]
fn a_refused_export_leaves_the_earlier_file() {
    let project = Project::new(
        "[axes]\nname = ['.wh.x', 'a/b']\n[build.it]\nmatrix = ['name']\nroot = ['sh']\n\
         env = { NAME = '${{ name }}' }\nrun = 'touch /out/$NAME'",
    );
    project.write("out/it.tar", "earlier");
    let export = |more: &[&str]| project.frit(&[&["export", "--out=out/it.tar"], more].concat());
    export(&["it"]).exits(2).says("has 2 cells");
    export(&["it:name=a%2Fb"]).exits(1);
    export(&["it:name=.wh.x", "--format=oci"]).exits(1).says("marks a deletion");
    export(&["it:name=.wh.x", "--tag=v1"]).exits(2).says("--format oci");
    export(&["it:name=.wh.x", "--format=oci", "--tag=a b"]).exits(2);
    export(&["it:name=.wh.x", "--sbom=out/../out/it.tar"]).exits(2).says("named twice");
    export(&["it:name=.wh.x", "--sbom=out"]).exits(2).says("not a plain file");
    project.frit(&["export", "it:name=.wh.x", "--out=it.tar.xz"]).exits(2).says(".tar.zst");
    assert_eq!(project.read("out/it.tar"), "earlier");
    assert_eq!(fs::read_dir(project.path("out")).unwrap().count(), 1);
}
