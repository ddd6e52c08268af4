#!/bin/bash
# Counts the instructions that the JIT executes to compile one function in STRIDE of a module.
# Cachegrind's count, unlike a time, does not depend on what else the machine is doing.
set -euo pipefail

for pair in MinOpts=none FullOpts=speed; do
    valgrind --quiet --tool=cachegrind --cache-sim=no --cachegrind-out-file=counts \
        /in/replay /in/module.wasm "$TRIPLE" "${pair#*=}" sample "$STRIDE"
    count=$(awk '$1 == "summary:" { print $2 }' counts)
    printf '{"name": "replay", "metric": "instructions", "value": %s, "tags": {"opt": "%s"}}\n' \
        "$count" "${pair%=*}"
done >/out/metrics.jsonl
