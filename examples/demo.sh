#!/usr/bin/env bash
# Deploys a model, asks it a question, shows its record, and tears it down whatever happens.
set -euo pipefail

step() { printf '\n$ corral %s\n' "$*" >&2; corral "$@"; }

record=$(step deploy "$1" --json) || failed=$?
id=$(python -c 'import json, sys; print(json.load(sys.stdin).get("submission_id", ""))' <<<"$record")
[ -z "$id" ] || trap 'step teardown "$id" --json >/dev/null' EXIT
[ -z "${failed:-}" ] || exit "$failed"

step chat "$id" "What is a corral for? Answer in one sentence."
step show "$id"
