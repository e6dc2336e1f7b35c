"""A reward model behind `policy.reward.url`."""

from contextlib import ExitStack

import pytest

from corral.basics.errors import TransientError
from corral.basics.loop import blocking
from corral.chat.conversation import Conversation, Message
from corral.chat.reward import RemoteReward
from corral.spec.settings.replies import RewardPolicy
from tests.standins.scorer import StandInClassifier, StandInScorer

_TURN = "<{{ m.role }}> {{ m.content }} "
_CUE = "{% if add_generation_prompt %}<assistant>{% endif %}"
PLAIN = "{% for m in messages %}" + _TURN + "{% endfor %}" + _CUE
DROPS_SYSTEM = "{% for m in messages if m.role != 'system' %}" + _TURN + "{% endfor %}"
ALTERNATES = (
    "{% for m in messages %}{% if m.role != loop.cycle('user', 'assistant') %}"
    "{{ raise_exception('Roles must alternate') }}{% endif %}" + _TURN + "{% endfor %}"
)
LAST_TWO = "{% for m in messages[-2:] %}" + _TURN + "{% endfor %}"
RERANKERS = "Judge: {% for m in messages if m.role in ('query', 'document') %}" + _TURN
RERANKERS += "{% endfor %}"

CHAT = Conversation(
    memory="Be kind.",
    chat_history=(Message(sender="bot", message="Hi."), Message(sender="user", message="Well?")),
)
WITHOUT_SYSTEM = "<user> Be kind. <assistant> Hi. <user> Well? <assistant> "


@pytest.fixture
def scoring_by():
    """Starts a server, and gives a function that scores two replies with it."""
    with ExitStack() as stack:

        def scoring_by(server):
            reward = RemoteReward("judge", RewardPolicy(url=f"{server.url}/v1"))
            stack.enter_context(server)
            stack.callback(lambda: blocking(reward.aclose()))
            return lambda: blocking(reward.score(CHAT, ["Gladly.", "No."]))

        yield scoring_by


@pytest.mark.parametrize(
    ("template", "before"),
    [
        (PLAIN, "<system> Be kind. <assistant> Hi. <user> Well? <assistant> "),
        (DROPS_SYSTEM, WITHOUT_SYSTEM),
        (ALTERNATES, WITHOUT_SYSTEM),
        (LAST_TWO, "<user> Well? <assistant> "),
    ],
)
def test_a_model_with_a_chat_template_reads_the_chat_on_it(scoring_by, template, before):
    score = scoring_by(server := StandInClassifier(template))
    prompts = [f"{before}Gladly.", f"{before}No."]

    assert score() == [len(prompt) for prompt in prompts]
    server.prompts.clear()
    score()
    assert sorted(server.prompts) == prompts, "and it is not probed again"


def test_of_several_labels_the_last_is_the_good_one(scoring_by):
    one, three = (scoring_by(StandInClassifier(PLAIN, labels))() for labels in (1, 3))
    assert three == [score - 1 for score in one]


def test_a_chat_that_is_too_long_loses_its_start(scoring_by):
    score = scoring_by(server := StandInClassifier(PLAIN))
    score()
    server.max_model_len = 3
    score()
    assert sorted(server.prompts[-2:]) == ["Well? <assistant> Gladly.", "Well? <assistant> No."]


@pytest.mark.parametrize("template", [None, RERANKERS])
def test_a_pair_model_reads_a_query_and_the_replies(scoring_by, template):
    score = scoring_by(server := StandInClassifier(template))

    assert score() == [7, 3]
    server.requests.clear()
    score()
    assert server.requests == [
        {"model": "judge", "query": "Well?", "documents": ["Gladly.", "No."]}
    ]


@pytest.mark.parametrize("status", [200, 400, 403, 404, 405, 422, 501, 503])
def test_a_server_with_only_rerank_is_used_whatever_it_says_of_other_paths(scoring_by, status):
    server = StandInScorer()
    server.unrouted = "<html>", status
    assert scoring_by(server)() == [7, 3]


def test_a_passing_fault_does_not_make_a_chat_model_a_pair_model(scoring_by):
    score = scoring_by(server := StandInClassifier(LAST_TWO))
    server.canned = {}, 429
    with pytest.raises(TransientError, match="429"):
        score()
    server.canned = {}, 503
    score()
    server.canned = None
    assert score() == [32, 28]


def test_a_model_that_neither_route_can_score_gets_both_reasons(scoring_by):
    with pytest.raises(TransientError, match=r"(?s)404.*/v1/rerank.*/classify.*chat template"):
        scoring_by(StandInClassifier(labels=2))()


@pytest.mark.parametrize("data", [[], [{"probs": []}], [{"probs": [float("nan")]}]])
def test_a_broken_score_is_an_error_not_a_random_pick(scoring_by, data):
    score = scoring_by(server := StandInClassifier(PLAIN))
    score()
    server.canned = {"data": data}, 200
    with pytest.raises(TransientError, match="an answer that /classify should not give"):
        score()
