"""What the fork server imports once, so that no forked command has to."""

import gc
import importlib
import pkgutil
import sys

import pydantic

OURS = ("corral", "blocks", "tasks", "flows")
LATE = (  # What they import only once they are at work.
    *("alembic.command", "cyclopts", "psycopg", "rich.table"),
    *("anyio._backends._asyncio", "fastapi", "prefect.flow_engine", "prefect.task_engine"),
    *("prefect.utilities.visualization", "sqlalchemy.dialects.sqlite", "sqlite3"),
)


def models(base):
    return [model for each in base.__subclasses__() for model in (each, *models(each))]


gc.disable()
for package in map(importlib.import_module, OURS):
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        if ".migrations." not in module.name:  # Only Alembic can import those.
            importlib.import_module(module.name)
for name in (*LATE, "tests.forked"):
    importlib.import_module(name)
for model in models(pydantic.BaseModel):  # Or each command would build those that it uses.
    if model.__module__.startswith((*OURS, "prefect.client.schemas")):
        model.model_rebuild(raise_errors=False)
for name in ("service-2", "endpoint-rule-set-1"):
    sys.modules["corral.sources.s3_client"]._LOADER.load_service_model("s3", name, None)
gc.freeze()  # A child's collector would otherwise touch, and so copy, every page.
gc.enable()
