#!/bin/bash
# One round of pyperformance: each benchmark in a process of its own, with one warm-up and VALUES
# timed values. Frit repeats the round and alternates between the builds that it compares.
set -euo pipefail

# Python can keep pyperf's bytecode only in a writable copy.
cp -r --no-preserve=mode /in/suite/pyperf .
export PYTHONPATH=$PWD

# The loop counts are fixed, so that every build does the same work.
for pair in chaos=1 comprehensions=1024 deltablue=8 fannkuch=1 float=1 generators=1 hexiom=4 \
    json_loads=64 nbody=1 nqueens=1 richards=1 spectral_norm=1; do
    python3 "/in/suite/benchmarks/bm_${pair%=*}/run_benchmark.py" --worker --quiet \
        --loops "${pair#*=}" --warmups 1 --values "$VALUES" --append /out/pyperf.json
done
