"""Comparing two models offline."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from corral.qualification.presentation import brief_sections
from corral.qualification.report import Qualification
from corral.registry.deployed import require_comparable
from corral.registry.registry import Registry
from corral_app.commands.options import Id, Json
from corral_app.hosting.prefect_server import connect
from corral_app.running import failure_of
from corral_app.terminal import print_result


def qualify(
    submission_id: Id,
    /,
    *,
    against: Annotated[str, Parameter(help="The deployed model that it would replace.")],
    cases: Annotated[Path | None, Parameter(help="Your own tasks, if not the policy's.")] = None,
    json: Json = False,
    registry: Registry,
) -> int:
    """Test offline whether a model is as good as another. It exits 0 only on a pass."""
    from corral.qualification.cases import load_tasks

    # Bad input is refused before Prefect starts.
    require_comparable(registry.attempt(submission_id), registry.attempt(against))
    if cases:
        load_tasks(cases)
    connect()
    from flows.qualify import qualify

    found: list[Qualification] = []
    failure = failure_of(lambda: found.append(qualify(submission_id, against, str(cases or ""))))
    if failure:
        raise failure.to_error()
    print_result(json, found[0], *brief_sections(found[0]))
    return 0 if found[0].verdict == "pass" else 1
