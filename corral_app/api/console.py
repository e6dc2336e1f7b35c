"""What the console reads, beyond records, routes and usage."""

from collections.abc import Sequence
from contextlib import suppress

from fastapi import APIRouter
from prefect.client.schemas.filters import WorkPoolFilter
from prefect.settings import get_current_settings

from blocks.server import client_settings, prefect_client
from corral.basics.errors import NotFoundError
from corral.basics.text_tables import Section
from corral.basics.values import Value
from corral.checks.presentation import safety_sections, stress_sections
from corral.qualification.kept import latest_qualification
from corral.qualification.presentation import qualification_sections
from corral.qualification.report import Measure
from corral.registry.presentation import facts_section, setup_sections
from corral.registry.tokens import Role
from corral.spec.ids import SubmissionId
from corral_app.api.callers import FOR_ALL, FOR_DEVELOPERS, Calling
from corral_app.api.dependencies import OpenRegistry
from corral_app.api.turns import IN_TURN
from corral_app.status import FleetStatus, read_status
from tasks.runtime.runs import POOL

router = APIRouter(tags=["console"])


class Viewer(Value):
    name: str
    """Empty for CORRAL_API_TOKEN."""
    role: Role


class PrefectLinks(Value):
    url: str
    forms: dict[str, str]
    """The address of each deployment's form, by its name."""


class Report(Value):
    facts: Section
    setup: list[Section]
    """Its fit and, for an operator, its manifest."""
    stress: list[Section]
    safety: list[Section]
    qualification: Sequence[Section] = ()
    """Its latest as a candidate. For operators, since it quotes another model."""
    measures: tuple[Measure, ...] = ()
    """Of that qualification."""


@router.get("/me", openapi_extra=FOR_ALL)
async def me(caller: Calling) -> Viewer:
    """The name and role of this token."""
    return Viewer(name=caller.name, role=caller.role)


@router.get("/status", dependencies=[IN_TURN])
def status(registry: OpenRegistry) -> FleetStatus:
    """The fleet at a glance: routes, servers, budgets, and what needs a person."""
    return read_status(registry)


@router.get("/prefect", dependencies=[IN_TURN])
def prefect() -> PrefectLinks:
    """The addresses of Prefect's UI and its forms. PREFECT_UI_URL says where browsers find it."""
    url = f"{str(get_current_settings().ui_url).rstrip('/').removesuffix('/v2')}/v2"
    with (
        client_settings(client={"max_retries": 0}, api={"request_timeout": 10}),
        prefect_client() as client,
    ):
        found = client.read_deployments(work_pool_filter=WorkPoolFilter(name={"any_": [POOL]}))
    forms = {each.name: f"{url}/deployments/deployment/{each.id}/run" for each in found}
    return PrefectLinks(url=url, forms=forms)


@router.get("/models/{submission_id}/report", openapi_extra=FOR_DEVELOPERS)
def report(submission_id: SubmissionId, registry: OpenRegistry, caller: Calling) -> Report:
    """Its facts and evidence as tables of text, as `corral show --full` has them."""
    record, attempt = registry.record(submission_id), registry.attempt(submission_id)
    found = Report(
        facts=facts_section(record),
        setup=setup_sections(attempt.replace(specification=None) if caller.developer else attempt),
        stress=stress_sections(record.stress) if record.stress else [],
        safety=safety_sections(record.family_friendly) if record.family_friendly else [],
    )
    with suppress(NotFoundError):
        if not caller.developer:
            latest = latest_qualification(registry, submission_id)
            sections = qualification_sections(latest)
            return found.replace(qualification=sections, measures=latest.measures)
    return found
