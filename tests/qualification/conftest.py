from contextlib import ExitStack, nullcontext
from functools import partial

import pytest

from corral.basics.clock import Deadline
from corral.qualification.examinee import Examinee, Pair
from tests.fixtures.chat import client_of, responder_of


@pytest.fixture
def pair_of(rig, vocabulary):
    """A candidate and a stable model, from their engines. An engine stays the same submission."""
    examinees = {}

    def examinee(engine):
        if engine not in examinees:
            client = client_of(stack.enter_context(engine))
            responder = stack.enter_context(responder_of(vocabulary, client))
            attempt = rig.registry.attempt(rig.deploy_on_paper())
            examinees[engine] = Examinee(
                rig.registry,
                attempt,
                engine.dialect,
                partial(nullcontext, responder),
                Deadline(600),
            )
        return examinees[engine]

    with ExitStack() as stack:
        yield lambda candidate, stable: Pair(examinee(candidate), examinee(stable))
