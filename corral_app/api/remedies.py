"""Remedies are written for the terminal. Over HTTP they name the route that does the same."""

import re

from corral.basics.errors import Failure

_WORDINGS = {
    r"`corral (deactivate|teardown|redeploy|resubmit|evaluate|chat) ([^` ]+)[^`]*`": (
        r"POST /models/\2/\1"
    ),
    r"`corral logs (\S+)`": r"GET /models/\1/logs",
    r"`corral show (\S+)`": r"GET /models/\1",
    r"`corral list`": "GET /models",
    r"`corral deploy`": "POST /models/submit",
    r"`corral routes`": "GET /routes",
    r"`corral routes (\S+)`": r"GET /routes/\1",
    r"`corral rollback (\S+)`": r"POST /routes/\1/rollback",
    r"`corral promote ID --to (\S+) --now`": r"POST /routes/\1/promote with `now`",
    r"`corral promote ID --to (\S+)`": r"POST /routes/\1/promote",
    r"`corral backup`": "GET /backup",
    r"`corral tokens list`": "GET /tokens",
    r"run `corral tokens revoke (\S+)`": r"DELETE /tokens/\1",
    r" \(--base\)": "",
    r"--quantization (none|fp8|w4a16)": r'"quantization": "\1"',
    r" \(in (a )?forms?, [^)]*\)": "",
    r"--keep-commit": "`keep_commit`",
    r"--(quantization|force|now)\b": r"`\1`",
    r"set HF_TOKEN to": "send as `hub_token`",
}


def in_http_words(text: str) -> str:
    for pattern, wording in _WORDINGS.items():
        text = re.sub(pattern, wording, text)
    return text


def for_http(failure: Failure) -> Failure:
    remedy = in_http_words(failure.remedy)
    if "`corral " in remedy:  # Such as `doctor`, which is for those who run Corral.
        remedy = f"This needs an operator at a terminal. {remedy}"
    return failure.model_copy(update={"message": in_http_words(failure.message), "remedy": remedy})
