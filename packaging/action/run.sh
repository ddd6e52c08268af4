#!/usr/bin/env bash
# Runs frit with the words of $COMMAND. Frit writes the job's summary itself.
set -euo pipefail

[[ $COMMAND == *[![:space:]]* ]] || exit 0
# xargs heeds quotes and expands nothing, so a branch's name in the command stays text.
words=$(xargs printf '%s\n' <<< "$COMMAND")
mapfile -t arguments <<< "$words"
exec frit "${arguments[@]}"
