//! Roots of recipe format 2, which dpkg installs in the sandbox.

use std::fs;

use super::User;
use crate::emulation::arm64_program;
use crate::harness::{Project, Ran, tool};
use crate::origins::Repository;

const INSTALLED: &str = r#"
project.format = 2

[packages.root]
suite = "trixie"
install = ["${{ vars.package }}"]
repositories = [{ url = "${{ vars.url }}/debian", suite = "test", key = "vendor.asc" }]

[build.library]
root = ["root"]
run = "install -D /usr/lib/*/libz.so.1 /out/usr/local/lib/libz.so.1"

[test.installed]
root = ["root", "library"]
run = """
test "$(tool) $(cat /var/lib/tool/index)" = "0:0 plugin"
test -z "$(dpkg --audit)"
getopt a -a
getent ahostsv4 localhost
ldd /usr/bin/dpkg-deb | grep /usr/local/lib/libz.so.1
"""
"#;

/// It does what only root may, and makes its program's name by a call that only a shell can read.
const POSTINST: &str = "postinst*: #!/bin/sh -e
mkdir -p /var/lib/tool
ls /usr/share/tool > /var/lib/tool/index
chown daemon:staff /var/lib/tool
chmod 0 /var/lib/tool/index
echo \"echo $(id -u):$(id -g)\" > /usr/bin/tool-1
chmod +x /usr/bin/tool-1
for name in tool; do update-alternatives --install /usr/bin/$name $name /usr/bin/$name-1 1; done
date +%N > /var/log/tool.log";

/// With real Essential packages, from this machine's Debian mirror.
#[test]
fn scripts_and_triggers_run_and_give_any_user_the_same_tree() {
    let project = Project::new("");
    let mut vendor = Repository::of_vendor(&project, "vendor");
    let trigger = "triggers: interest-noawait /usr/share/tool";
    vendor.package("tool", "1", "amd64", "", &[POSTINST, trigger, "./usr/share/tool/"]);
    let plugin = ["preinst*: #!/bin/sh\ntool", "./usr/share/tool/plugin: text"];
    vendor.package("plugin", "1", "amd64", "Pre-Depends: tool\n", &plugin);
    let script = |text| format!("postinst*: #!/bin/sh\n{text}");
    vendor.package("broken", "1", "amd64", "", &[&script("echo no licence; exit 1")]);
    vendor.package("random", "1", "amd64", "", &[&script("date +%N > /etc/seed")]);
    vendor.publish(1);
    let frit = |user: User, package: &str, arguments: &[&str]| {
        let url = &vendor.web.url;
        project.recipe(&format!("vars = {{ package = '{package}', url = '{url}' }}\n{INSTALLED}"));
        let mut command = user.command(&project, r#"exec "$@""#, arguments);
        let is_proxy = |name: &String| name.to_ascii_lowercase().ends_with("_proxy");
        command.envs(std::env::vars().filter(|(name, _)| is_proxy(name)));
        Ran::from(command.output().unwrap())
    };

    let first = frit(User::Caller, "plugin", &["--json", "test"]).ok();
    frit(User::Caller, "broken", &["build", "root"]).exits(1).says("no licence");
    frit(User::Caller, "random", &["build", "root", "--check"]).exits(1).says("etc/seed");
    let store = project.outside("second-store");
    let second = frit(User::Ordinary, "plugin", &["--json", "--locked", "test", "--store", &store]);
    assert_eq!(
        second.ok().has("root", "ran").field("root", "output"),
        first.field("root", "output")
    );
}

/// The root's shell is an arm64 program that only exits, which is enough to need the emulator.
#[test]
fn a_foreign_root_is_installed_under_qemu_or_only_unpacked() {
    tool("qemu-aarch64-static");
    let root = "[packages.root]\nsuite = 'test'\nsystem = 'aarch64-linux'\ninstall = ['dpkg']\n";
    let project = Project::new(&format!("project.format = 2\n{root}"));
    let (mut archive, program) = (tar::Builder::new(Vec::new()), arm64_program());
    let mut header = tar::Header::new_gnu();
    header.set_mode(0o755);
    header.set_size(program.len() as u64);
    archive.append_data(&mut header, "usr/bin/sh", &program[..]).unwrap();
    let mut debian = Repository::new(&project);
    let data = archive.into_inner().unwrap();
    debian.package_of("dpkg", "1", "arm64", "Essential: yes\n", &[], &data);
    debian.publish(1);
    project.frit(&["lock"]).ok();
    let without_qemu = || -> Ran {
        project.command(&["build", "root"]).env("PATH", "/nonexistent").output().unwrap().into()
    };
    // A host whose own binfmt_misc holds qemu open needs none on PATH.
    let rule = fs::read_to_string("/proc/sys/fs/binfmt_misc/qemu-aarch64").unwrap_or_default();
    match rule.starts_with("enabled") && rule.contains('F') {
        true => without_qemu().ok(),
        false => without_qemu().exits(3).says("qemu-user-static").says("base = false"),
    };
    project.frit(&["build", "root"]).ok();
    assert_eq!(fs::read(project.path("frit-out/root/usr/bin/sh")).unwrap(), program);

    project.recipe(&format!("project.format = 2\n{root}base = false\n"));
    project.frit(&["lock"]).ok();
    without_qemu().ok();
}
