"""lm-evaluation-harness's tasks. It writes the prompts and marks the answers, and Corral asks."""

from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from corral.basics.errors import CorralError, PermanentError, RefusedError, how_to_install
from corral.chat.conversation import Conversation, Message
from corral.engines.stopping import before_first
from corral.qualification.examinee import Chat, Examinee, Pair
from corral.qualification.likelihood import Passage
from corral.qualification.measures import measured
from corral.qualification.report import Measure
from corral.qualification.task import Answer
from corral.spec.settings.qualification import LmEvalSettings

_SETTING = "policy.qualification.lm_eval"
_USUAL_TOKENS = 256

Sample = dict[str, Any]


def load_harness_tasks(settings: LmEvalSettings) -> dict[str, Any]:
    """By name, with their data. A group gives each of its tasks."""
    if not settings.tasks:
        return {}
    if not find_spec("lm_eval"):
        raise RefusedError(f"{_SETTING} needs the lm-eval package.", how_to_install("lm-eval"))
    from lm_eval.tasks import TaskManager

    own = [each for each in settings.tasks if each.endswith((".yaml", ".yml"))]
    if missing := [each for each in own if not Path(each).is_file()]:
        raise RefusedError(f"There is no file {missing[0]}.", f"Correct {_SETTING}.tasks.")
    try:
        manager = TaskManager(include_defaults=len(own) < len(settings.tasks))
        return dict(manager.load(list(settings.tasks))["tasks"])
    except Exception as error:  # It has no errors of its own.
        message = f"lm-eval cannot load its tasks: {type(error).__name__}: {error}"
        raise RefusedError(message[:500], f"Check {_SETTING}.tasks, and their data.") from error


def measure_harness_task(pair: Pair, name: str, task: Any, limit: int, margin: float) -> Measure:
    """On the task's first metric that is right or wrong, after its last filter."""
    name, kind = f"lm-eval {name}", task.get_config("output_type")
    if kind == "loglikelihood_rolling":
        return Measure(name=name, note="it has no metric that is right or wrong")
    ours, theirs = (_samples(each, task, limit) for each in (pair.candidate, pair.stable))
    pairs = list(zip(ours, theirs, strict=True))
    for metric in ours[0]["metrics"]:
        if all(each[metric] in (0, 1) for each in (*ours, *theirs)):
            results = [(bool(a[metric]), bool(b[metric])) for a, b in pairs]
            questions = [str(each["arguments"][0][0]) for each in ours]
            answers = [(_said(a), _said(b)) for a, b in pairs]
            measure = measured(name, questions, answers, results, margin)
            return measure.model_copy(update={"note": measure.note or metric})
    return Measure(name=name, note="it has no metric that is right or wrong")


def _samples(examinee: Examinee, task: Any, limit: int) -> list[Sample]:
    from lm_eval.api.model import LM
    from lm_eval.evaluator import evaluate

    class Model(LM):  # type: ignore[misc]
        def generate_until(self, requests: Sequence[Any]) -> list[str]:
            return _generate(examinee, [each.args for each in requests])

        def loglikelihood(self, requests: Sequence[Any]) -> list[tuple[float, bool]]:
            passages = [Passage(context=it.args[0], text=it.args[1]) for it in requests]
            answers = examinee.scores(passages, "of lm-eval's choices")
            if refusals := [each.refusal for each in answers if each.refusal]:
                raise PermanentError(
                    f"{examinee.name} did not score a choice of {name}: {refusals[0]}",
                    f"Name only tasks that generate text in {_SETTING}.tasks.",
                )
            return [(each.log_probability, each.is_likeliest) for each in answers]

        loglikelihood_rolling = None  # Such tasks are never run.

    name = task.get_config("task")
    task.set_fewshot_seed(0)  # So that both models see the same examples.
    try:
        loaded = {"tasks": {name: task}, "groups": {}}
        samples = evaluate(Model(), loaded, limit=limit, bootstrap_iters=0)["samples"][name]
    except CorralError:
        raise
    except Exception as error:
        message = f"lm-eval failed on {name}: {type(error).__name__}: {error}"
        raise PermanentError(message[:500], "Try the task with `lm_eval` itself.") from error
    return [each for each in samples if each["filter"] == samples[-1]["filter"]]


def _generate(examinee: Examinee, requests: Sequence[tuple[str, dict[str, Any]]]) -> list[str]:
    chats = [
        Chat(
            conversation=Conversation(chat_history=(Message(sender="user", message=prompt),)),
            max_tokens=options.get("max_gen_toks", _USUAL_TOKENS),
        )
        for prompt, options in requests
    ]
    answers = examinee.answers(chats, "of lm-eval's questions")
    stops = [options.get("until") or () for _, options in requests]
    return [
        before_first((words,) if isinstance(words, str) else tuple(words), answer.text)
        for words, answer in zip(stops, answers, strict=True)
    ]


def _said(sample: Sample) -> Answer:
    """Its reply, or the likeliest of the choices."""
    responses = [each[0] for each in sample["resps"]]
    if isinstance(responses[0], str):
        return Answer(text=responses[0])
    return Answer(text=sample["arguments"][responses.index(max(responses))][1])
