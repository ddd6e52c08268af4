//! Tells how a checkout is built and tested, from the files at its top.

use std::path::Path;

use regex::bytes::Regex;

use crate::model::fault::Result;

#[derive(Default)]
pub(super) struct BuildSystem {
    pub(super) name: &'static str,
    pub(super) packages: Vec<&'static str>,
    pub(super) build: String,
    pub(super) test: Option<String>,
    /// The file in `/out` that lists the cases of `test`.
    pub(super) report: Option<&'static str>,
    pub(super) has_crates: bool,
}

impl BuildSystem {
    /// A makefile counts last, since it is often a wrapper of the others.
    pub(super) fn find(folder: &Path) -> Result<Option<Self>> {
        let has = |name: &&str| folder.join(name).is_file();
        Ok(if has(&"CMakeLists.txt") {
            Some(cmake())
        } else if has(&"meson.build") {
            Some(meson())
        } else if has(&"Cargo.toml") {
            Some(cargo())
        } else if has(&"configure.ac") || has(&"configure") {
            let text = ["Makefile.in", "Makefile"].into_iter().find(has);
            let text = text.map(|name| fs_err::read(folder.join(name))).transpose()?;
            Some(configure(has(&"configure.ac"), has(&"Makefile.am"), &text.unwrap_or_default()))
        } else if let Some(name) = ["GNUmakefile", "makefile", "Makefile"].into_iter().find(has) {
            Some(make(&fs_err::read(folder.join(name))?))
        } else {
            None
        })
    }
}

fn cmake() -> BuildSystem {
    let build = r#"cmake -B _build -G Ninja -DCMAKE_BUILD_TYPE=RelWithDebInfo
cmake --build _build -j "$FRIT_JOBS"
DESTDIR=/out cmake --install _build"#;
    let test = r#"ctest --test-dir _build -j "$FRIT_JOBS" -R "${FRIT_CASES_REGEX:-.}" \
    --no-tests=error --output-on-failure --output-junit /out/junit.xml"#;
    BuildSystem {
        name: "CMake",
        packages: vec!["g++", "cmake", "ninja-build", "pkgconf"],
        build: build.into(),
        test: Some(test.into()),
        report: Some("junit.xml"),
        has_crates: false,
    }
}

fn meson() -> BuildSystem {
    let build = r#"meson setup _build --buildtype debugoptimized
meson compile -C _build -j "$FRIT_JOBS"
ninja -C _build -j "$FRIT_JOBS" meson-test-prereq
meson install -C _build --destdir /out"#;
    let test = r#"trap 'cp _build/meson-logs/testlog.junit.xml /out/junit.xml' EXIT
meson test -C _build --no-rebuild --num-processes "$FRIT_JOBS" --print-errorlogs"#;
    BuildSystem {
        name: "Meson",
        packages: vec!["g++", "meson", "pkgconf"],
        build: build.into(),
        test: Some(test.into()),
        report: Some("junit.xml"),
        has_crates: false,
    }
}

fn cargo() -> BuildSystem {
    let flags = r#"--workspace --offline --config /in/crates/config.toml -j "$FRIT_JOBS""#;
    BuildSystem {
        name: "Cargo",
        packages: vec!["cargo", "gcc", "libc6-dev"],
        build: format!("cargo build --all-targets {flags}"),
        test: Some(format!("cargo test --no-fail-fast {flags}")),
        report: None,
        has_crates: true,
    }
}

/// Automake gives every project the targets `clean`, `install` and `check`.
fn configure(has_autoconf: bool, has_automake: bool, makefile: &[u8]) -> BuildSystem {
    let mut system = make(if has_automake { b"clean check:" } else { makefile });
    system.build.insert_str(0, "./configure\n");
    if has_autoconf {
        system.packages.extend(["autoconf", "automake", "libtool"]);
        system.build.insert_str(0, "test -e configure || autoreconf --install\n");
    }
    if has_automake {
        system.build += "\nmake install DESTDIR=/out";
    }
    system
}

fn make(makefile: &[u8]) -> BuildSystem {
    let has_target = |name: &&str| {
        let rule = format!(r"(?m-u)^([^\s:=#][^:=#\n]*[ \t])?{name}([ \t][^:=#\n]*)?::?([^=:]|$)");
        Regex::new(&rule).expect("it is valid").is_match(makefile)
    };
    // All files have one time in a step, so make would trust what an earlier build left among them.
    let build = match has_target(&"clean") {
        true => "test -e .frit-cleaned || make clean\ntouch .frit-cleaned\nmake -j \"$FRIT_JOBS\"",
        false => "make --always-make -j \"$FRIT_JOBS\"",
    };
    BuildSystem {
        name: "make",
        packages: vec!["g++", "make", "pkgconf"],
        build: build.into(),
        test: ["check", "test"].into_iter().find(has_target).map(|name| format!("make {name}")),
        ..BuildSystem::default()
    }
}

#[test]
fn the_target_that_tests_is_told_from_variables_and_prerequisites() {
    let test = |makefile: &str| make(makefile.as_bytes()).test.unwrap_or_default();
    assert_eq!(test("all: test\r\ntest: all\r\n\t./run\r\n"), "make test");
    assert_eq!(test("test check ::\n"), "make check");
    assert_eq!(
        test("test := 1\ncheck ::= 2\n.PHONY: test\n# test:\nselftest:\n\techo test:\n"),
        ""
    );
}
