import ast
import json
from pathlib import Path

import pytest

from corral.basics.errors import Failure, RefusedError
from corral.basics.redaction import conceal
from corral.basics.remedies import FP8, Command, Option, Remedy
from corral.weights.uploader import failure_in
from corral_app.api.remedies import for_http

ROOT = Path(__file__).parents[2]
OPERATOR = "This needs an operator at a terminal."


@pytest.mark.parametrize(
    ("part", "terminal", "http"),
    [
        (Command("logs", "m_v1"), "`corral logs m_v1`", "GET /models/m_v1/logs"),
        (Command("chat", "ID"), "`corral chat ID hello`", "POST /models/ID/chat"),
        (Command("routes"), "`corral routes`", "GET /routes"),
        (Command("routes", "{0}"), "`corral routes {0}`", "GET /routes/{0}"),
        (Command("doctor"), "`corral doctor`", f"{OPERATOR} `corral doctor`"),
        (FP8, "--quantization fp8", '"quantization": "fp8"'),
        (Option("now"), "--now", "`now`"),
        (Option("force"), "--force (in a form, force)", "`force`"),
        (Option("hub_token"), "set HF_TOKEN to", "send as `hub_token`"),
        ("`corral list` --force {}", "`corral list` --force {}", "`corral list` --force {}"),
    ],
)
def test_each_front_end_words_a_remedy_that_came_from_another_process(part, terminal, http):
    sent = Failure.of(RefusedError("No.", Remedy(part, ".")))
    received = failure_in([json.dumps({"error": sent.model_dump(mode="json")})])
    stored = Failure.read(Failure.of(received).model_dump(mode="json"))

    assert str(stored) == f"No.\nNext: {terminal}."
    assert for_http(stored).model_dump(mode="json") == {
        "kind": "refused",
        "message": "No.",
        "remedy": f"{http}.",
        "details": [],
        "stage": None,
    }


def test_users_text_beside_a_command_stays_text():
    remedy = Remedy(Remedy("Rename `corral list` --now, or see ", Command("list")), ".")
    shown = for_http(Failure.of(RefusedError("No.", remedy)))
    assert shown.remedy == "Rename `corral list` --now, or see GET /models."


@pytest.mark.parametrize("more", [{}, {"remedy_parts": ["Run ", {"command": "wake"}]}])
def test_a_failure_from_another_release_is_shown_in_its_own_words(more):
    stored = {"kind": "refused", "message": "No.", "remedy": "Run `corral wake`", **more}
    assert for_http(Failure.read(stored)).remedy == "Run `corral wake`"


def test_no_part_of_a_remedy_keeps_a_secret():
    remedy = Remedy("marked-in-a-remedy ", Command("show", "marked-in-a-remedy"))
    conceal("marked-in-a-remedy")
    assert "marked" not in Failure.of(RefusedError("No.", remedy)).model_dump_json()


def test_code_that_the_api_shares_spells_out_no_command():
    spelt = set()
    for package in ("blocks", "corral", "flows", "tasks"):
        for path in (ROOT / package).rglob("*.py"):
            nodes = list(ast.walk(ast.parse(path.read_text())))
            docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
            texts = {node for node in nodes if isinstance(node, ast.Constant)} - docstrings
            if any("`corral " in str(node.value) for node in texts):
                spelt.add(path.name)
    assert spelt == {"remedies.py"}
