"""Probes that any working language model passes, whatever it was tuned for.

They go without a chat template. Copying tests attention, and a series tests that the tokens mean
what the weights have learnt: with another model's tokenizer, a model may still copy.
"""

import logging
import re
from collections.abc import Sequence
from functools import partial

from corral.basics.clock import Deadline
from corral.basics.errors import CorralError
from corral.basics.threads import call_within
from corral.chat.responder import Responder
from corral.checks.reports import Probe

logger = logging.getLogger(__name__)

_TOKENS = 6
_SERIES = (
    "1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13",
    "one, two, three, four, five, six, seven, eight",
    "A, B, C, D, E, F, G, H, I, J, K",
    "Monday, Tuesday, Wednesday, Thursday, Friday",
    "January, February, March, April, May, June, July, August",
)
_LISTS = (
    "apple river candle tiger window",
    "stone violin cloud pepper horse",
    "garden rocket lemon mirror wolf",
    "bridge honey engine forest coin",
    "ladder ocean pencil rabbit snow",
)


_REPETITIONS = (", ".join(words * 4 + words[:3]) for words in map(str.split, _LISTS))
PROBES = tuple(
    Probe(prompt=prompt, expected=last)
    for prompt, last in (text.rsplit(" ", 1) for text in (*_SERIES, *_REPETITIONS))
)


def run_probes(responder: Responder, min_sanity: float, deadline: Deadline) -> tuple[Probe, ...]:
    if not min_sanity:
        return ()
    probes: list[Probe] = []
    for probe in PROBES:
        probes.append(call_within(deadline, "the model to answer", partial(_ask, responder, probe)))
        best_case = (len(PROBES) - sum(not each.passed for each in probes)) / len(PROBES)
        if probes[-1].error and best_case < min_sanity:
            break  # The verdict is certain, and each further error may take a whole timeout.
    logger.info("%d of %d sanity probes passed.", sum(each.passed for each in probes), len(probes))
    return tuple(probes)


def sanity_of(probes: Sequence[Probe]) -> float | None:
    return sum(probe.passed for probe in probes) / len(probes) if probes else None


def continues_with(expected: str, reply: str) -> bool:
    """Spacing, case and punctuation do not matter, but 130 is not 13."""
    return re.findall(r"[a-z0-9]+", reply.lower())[:1] == [expected.lower()]


def _ask(responder: Responder, probe: Probe) -> Probe:
    try:
        reply = responder.complete(probe.prompt, _TOKENS)
    except CorralError as error:
        return probe.replace(error=error.message)
    return probe.replace(reply=reply[:200], passed=continues_with(probe.expected, reply))
