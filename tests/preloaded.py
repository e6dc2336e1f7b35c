"""What the fork server imports once, so that no forked command has to."""

import gc
import importlib
import pkgutil

OURS = ("corral", "blocks", "tasks", "flows")
THEIRS = ("alembic.command", "boto3", "cyclopts", "profanity_check", "psycopg", "rich.table")

gc.disable()
for package in map(importlib.import_module, OURS):
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        if ".migrations." not in module.name:  # Only Alembic can import those.
            importlib.import_module(module.name)
for name in (*THEIRS, "tests.forked"):
    importlib.import_module(name)
gc.freeze()  # A child's collector would otherwise touch, and so copy, every page.
gc.enable()
