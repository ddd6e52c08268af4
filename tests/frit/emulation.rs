//! `--emulate`: a step of another architecture runs under qemu, with a key of its own.

use crate::harness::{Project, tool};

const FOREIGN: &str = r#"
[source.program]
path = "program"

[test.foreign]
system = "aarch64-linux"
root = ["sh", "program"]
run = "/greet"
"#;

/// A static arm64 program that writes `arm\n` and exits with 0.
pub fn arm64_program() -> Vec<u8> {
    // mov x0, 1; adr x1, text; mov x2, 4; mov x8, 64 (write); svc 0; mov x0, 0; mov x8, 93 (exit); svc 0
    let code = [
        0xd280_0020u32,
        0x1000_00e1,
        0xd280_0082,
        0xd280_0808,
        0xd400_0001,
        0xd280_0000,
        0xd280_0ba8,
        0xd400_0001,
    ];
    let (base, headers, size) = (0x40_0000u64, 64 + 56, 64 + 56 + 36u64);
    let mut elf = b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0\x02\0\xb7\0\x01\0\0\0".to_vec();
    elf.extend([base + headers, 64, 0].iter().flat_map(|word| word.to_le_bytes()));
    elf.extend(
        [0u16, 0, 64, 56, 1, 0, 0, 0, 1, 0, 5, 0].iter().flat_map(|half| half.to_le_bytes()),
    );
    elf.extend([0, base, base, size, size, 0x1000].iter().flat_map(|word| word.to_le_bytes()));
    elf.extend(code.iter().flat_map(|instruction| instruction.to_le_bytes()).chain(*b"arm\n"));
    elf
}

fn project() -> Project {
    let project = Project::new(FOREIGN);
    project.write("program/greet", arm64_program());
    project.chmod("program/greet", 0o755);
    project
}

#[test]
fn an_emulated_result_never_stands_in_for_a_native_one() {
    tool("qemu-aarch64-static");
    let project = project();
    let native =
        project.json(&["test"]).exits(3).has("foreign", "unplaced").field("foreign", "key");
    let emulated =
        project.json(&["test", "--emulate"]).ok().has("foreign", "ran").field("foreign", "key");
    assert_ne!(native, emulated);
    assert_eq!(project.frit(&["log", "foreign"]).ok().stdout, "arm\n");
    project.json(&["test", "--emulate"]).ok().has("foreign", "cached");
    project.json(&["test"]).exits(3).has("foreign", "unplaced");
}

#[test]
fn another_emulator_is_another_key_and_a_missing_one_is_named() {
    let project = project();
    project.frit(&["test", "--emulate"]).ok();
    let other = project.outside("qemu");
    std::fs::copy(tool("qemu-aarch64-static"), &other).unwrap();
    std::io::Write::write_all(
        &mut std::fs::File::options().append(true).open(&other).unwrap(),
        b"patched",
    )
    .unwrap();
    project.here.settings(&format!("emulators.aarch64 = '{other}'"));
    project.json(&["test", "--emulate"]).ok().has("foreign", "ran");
    std::fs::remove_file(&other).unwrap();
    project.frit(&["test", "--emulate"]).exits(3).says(&other);
}

#[test]
fn a_bench_is_never_emulated() {
    let project = project();
    project.recipe(&FOREIGN.replace("[test.", "[bench."));
    project.json(&["bench", "--emulate"]).exits(3).has("foreign", "unplaced");
}
