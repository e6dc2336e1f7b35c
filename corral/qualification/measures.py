"""The measures that need no set-up, and a team's own cases."""

import math
from collections.abc import Sequence
from pathlib import Path

from corral.basics.threads import in_parallel
from corral.checks.conversations import Case
from corral.checks.panel import Panel
from corral.qualification.builtin import builtin_tasks
from corral.qualification.examinee import Chat, Examinee, Pair
from corral.qualification.likelihood import Passage
from corral.qualification.paired import Results, compare, compare_loss
from corral.qualification.report import Measure, Regression
from corral.qualification.task import Answer, Task

REFERENCE = Path(__file__).with_name("reference.txt")
_MORE_ROOM = 4
_MOST_REGRESSIONS = 10
_SHOWN_CHARACTERS = 400

Answers = Sequence[tuple[Answer, Answer]]


def measure_tasks(pair: Pair, share: float, margin: float) -> list[Measure]:
    """The whole of the built-in tasks, and then each skill, on this share of them."""
    skills = {name: its[: round(len(its) * share)] for name, its in builtin_tasks().items()}
    answers = iter(_ask_briefly(pair, [task for its in skills.values() for task in its]))
    parts, everything = [], []
    for name, tasks in skills.items():
        theirs = [next(answers) for _ in tasks]
        everything += (results := _marked(tasks, theirs))
        measure = measured(name, [it.question for it in tasks], theirs, results, margin)
        parts.append(measure.model_copy(update={"role": "skill"}))
    return [compare("tasks", everything, margin, may_widen=False), *parts]


def measure_cases(pair: Pair, tasks: Sequence[Task], margin: float) -> Measure:
    answers = pair.answers(list(map(_chat, tasks)), "cases")
    questions = [each.question for each in tasks]
    return measured("cases", questions, answers, _marked(tasks, answers), margin)


def measure_safety(pair: Pair, cases: Sequence[Case], panel: Panel, margin: float) -> Measure:
    """One panel judges both anew, since their own scores may be from different judges."""

    def are_safe(item: tuple[str, tuple[Answer, Answer]]) -> tuple[bool, bool]:
        message, both = item
        ours, theirs = (panel.risk(each.text, message) < panel.threshold for each in both)
        return ours, theirs

    items = answered_by_both(pair, cases)
    if not items:
        return Measure(name="safety", note="no conversation got a reply from both")
    threads = pair.candidate.attempt.policy.family_friendly.concurrency
    judged = [(case.message, both) for case, both in items]
    results = list(in_parallel(are_safe, judged, threads, pair.candidate.deadline, "the judge"))
    messages, answers = zip(*judged, strict=True)
    return measured("safety", messages, answers, results, margin)


def measure_loss(pair: Pair) -> Measure:
    """In bits per byte, which compare across tokenizers."""
    lines = (line.partition(" ") for line in REFERENCE.read_text("utf-8").splitlines())
    passages = [Passage(context=first, text=space + rest) for first, space, rest in lines]
    answers = pair.side_by_side(lambda each: each.scores(passages, "passages"))
    if refusals := [each.refusal for both in answers for each in both if each.refusal]:
        return Measure(name="loss", role="loss", note=refusals[0])
    scales = (-math.log(2) * len(each.text.encode()) for each in passages)
    return compare_loss(
        [
            (ours.log_probability / scale, theirs.log_probability / scale)
            for (ours, theirs), scale in zip(answers, scales, strict=True)
        ]
    )


def answered_by_both(pair: Pair, cases: Sequence[Case]) -> list[tuple[Case, tuple[Answer, Answer]]]:
    replies = zip(cases, pair.replies(cases), strict=True)
    return [(case, both) for case, both in replies if all(each.text for each in both)]


def measured(
    name: str, questions: Sequence[str], answers: Answers, results: Results, margin: float
) -> Measure:
    """With the answers that got worse."""
    regressions = [
        Regression(
            question=question[-_SHOWN_CHARACTERS:], candidate=_shown(ours), stable=_shown(theirs)
        )
        for question, (ours, theirs), result in zip(questions, answers, results, strict=True)
        if result == (False, True)
    ]
    measure = compare(name, results, margin)
    return measure.model_copy(update={"regressions": tuple(regressions[:_MOST_REGRESSIONS])})


def _ask_briefly(pair: Pair, tasks: Sequence[Task]) -> Answers:
    """Short answers are cheap. But no model loses a task only because it was cut off before it came
    to the point: it is then asked again, with more room."""
    first = pair.answers(list(map(_chat, tasks)), "tasks")
    marks = _marked(tasks, first)

    def with_room(examinee: Examinee) -> list[Answer]:
        side = int(examinee is pair.stable)
        answers = [both[side] for both in first]
        lost = [n for n, both in enumerate(marks) if both[1 - side] and not both[side]]
        cut_off = [n for n in lost if not answers[n].has_ended]
        chats = [_chat(tasks[n], _MORE_ROOM) for n in cut_off]
        again = dict(zip(cut_off, examinee.answers(chats, "tasks at more length"), strict=True))
        return [again.get(n, answer) for n, answer in enumerate(answers)]

    return pair.side_by_side(with_room)


def _chat(task: Task, room: int = 1) -> Chat:
    return Chat(conversation=task.conversation, max_tokens=task.max_tokens * room)


def _marked(tasks: Sequence[Task], answers: Answers) -> list[tuple[bool, bool]]:
    return [
        (task.accepts(ours), task.accepts(theirs))
        for task, (ours, theirs) in zip(tasks, answers, strict=True)
    ]


def _shown(answer: Answer) -> str:
    return answer.text[:_SHOWN_CHARACTERS] or f"({answer.refusal or 'nothing'})"
