#!/usr/bin/env bash
# Deploys a model, promotes it to a route, streams a reply from there with OpenAI's client, and
# removes it all whatever happens.
set -euo pipefail

step() { printf '\n$ corral %s\n' "$*" >&2; corral "$@"; }

clean_up() {
  [ -z "${gateway:-}" ] || kill "$gateway"
  [ -z "${route:-}" ] || step unroute "$route"
  step teardown "$id" --json >/dev/null
}

record=$(step deploy "$1" --json) || failed=$?
id=$(python -c 'import json, sys; print(json.load(sys.stdin).get("submission_id", ""))' <<<"$record")
[ -z "$id" ] || trap clean_up EXIT
[ -z "${failed:-}" ] || exit "$failed"
step show "$id"

step promote "$id" --to "demo-$$"
route="demo-$$"

export CORRAL_API_TOKEN=${CORRAL_API_TOKEN:-$(python -c 'import secrets; print(secrets.token_hex())')}
printf '\n$ corral gateway &\n' >&2
exec {said}< <(exec corral gateway --port 0 2>&1)
gateway=$!
until [[ ${line:-} =~ http://[^,]+ ]]; do read -r -u "$said" line; echo "$line" >&2; done

question="List five fruits, one a line."
printf '\n$ python examples/chat.py %s "%s"\n' "$route" "$question" >&2
OPENAI_BASE_URL=${BASH_REMATCH[0]} OPENAI_API_KEY=$CORRAL_API_TOKEN \
  python "$(dirname "$0")/chat.py" "$route" "$question"
