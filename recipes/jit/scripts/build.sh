#!/bin/bash
# Builds the replay driver in two halves, so that a new revision compiles only the JIT itself.
#   build.sh deps   everything else, into /out
#   build.sh jit    the JIT with /in/patches applied, on top of /in/deps, at OPT_LEVEL and ASSERTIONS
set -euo pipefail
shopt -s nullglob

# The crates that a patch may change: Cranelift's code generator, and all that depends on it.
jit_crates=(cranelift-codegen cranelift-frontend cranelift-native wasmtime-cranelift)

export CARGO_HOME=/tmp/cargo CARGO_BUILD_JOBS=$FRIT_JOBS
export RUSTC_WRAPPER=sccache SCCACHE_DIR=/cache/sccache
mkdir -p "$CARGO_HOME" vendor src
cat >"$CARGO_HOME/config.toml" <<'CONFIG'
source.crates-io.replace-with = "vendor"
source.vendor.directory = "/build/vendor"
CONFIG
cp /in/Cargo.toml /in/Cargo.lock .

ln -s /in/crates/* vendor
for crate in "${jit_crates[@]}"; do
    rm "vendor/$crate"
    cp -r --no-preserve=mode "/in/crates/$crate" vendor
    sed -i 's/"files":{[^}]*}/"files":{}/' "vendor/$crate/.cargo-checksum.json"
done

case $1 in
deps)
    # With the JIT's crates emptied, cargo builds their dependencies with just the features that
    # the real build will ask for. What it made of the empty crates must not stay.
    echo 'fn main() {}' | tee src/main.rs >vendor/cranelift-codegen/build.rs
    for crate in "${jit_crates[@]}"; do : >"vendor/$crate/src/lib.rs"; done
    cargo build --release --frozen
    cargo clean --release --frozen --package replay "${jit_crates[@]/#/--package=}"
    cp -r target/release /out
    ;;
jit)
    for patch in /in/patches/*.patch; do
        patch --directory vendor --strip 1 --fuzz 0 --input "$patch"
    done
    cp -r /in/src .
    mkdir target
    cp -r --preserve=timestamps /in/deps/release target
    chmod -R u+w target
    for crate in replay "${jit_crates[@]}"; do
        printf '[profile.release.package.%s]\nopt-level = %s\ndebug-assertions = %s\n' \
            "$crate" "$OPT_LEVEL" "$ASSERTIONS"
    done >>"$CARGO_HOME/config.toml"
    cargo build --release --frozen
    cp target/release/replay /out
    ;;
esac
# The server writes to its cache in the background.
sccache --stop-server
