"""`corral` commands as real processes, which can be held at a chosen moment of a stage.

They are forked from a server that has imported Prefect, which saves seconds for each.
"""

import io
import json
import multiprocessing
import os
import sys
import tempfile
from pathlib import Path

from tests.prefect_client import prefect_following_environment
from tests.programs import wait_until

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(["tests.preloaded"])


class Command:
    """`hold` is a stage's name and its moments, each of which waits for a `release`.

    A stage `begins` before its work, and `ends` when that is done but not yet recorded.
    """

    def __init__(self, folder, arguments, hold, environment, typed):
        self.folder = Path(tempfile.mkdtemp(prefix="command", dir=folder))
        environment = {**os.environ, **environment}
        arguments = arguments if callable(arguments) else list(map(str, arguments))
        self.process = _FORKS.Process(
            target=_main, args=(self.folder, arguments, hold, environment, typed)
        )
        self.process.start()

    def wait_until_held(self):
        def is_held():
            assert self.process.is_alive(), self.output
            return (self.folder / "held").exists()

        wait_until(is_held)
        return self

    def release(self):
        (self.folder / "held").unlink()

    def kill(self):
        self.process.kill()
        self.process.join()

    def wait(self, *statuses):
        """Until it has ended with one of `statuses`, or else with 0."""
        self.process.join(600)
        assert self.process.exitcode in (statuses or (0,)), self.output
        assert "Traceback" not in self.output, self.output
        self.stdout = (self.folder / "stdout").read_text()
        self.stderr = (self.folder / "stderr").read_text()
        return self

    def finish(self, *statuses):
        """Its JSON document, once it has ended."""
        return json.loads(self.wait(*statuses).stdout or "null")

    @property
    def output(self):
        return "".join(path.read_text() for path in self.folder.glob("std*"))


def _main(folder, arguments, hold, environment, typed):
    os.environ.clear()
    os.environ.update(environment)
    for descriptor, name in ((1, "stdout"), (2, "stderr")):
        os.dup2(os.open(folder / name, os.O_WRONLY | os.O_CREAT), descriptor)
    sys.stdin = io.StringIO(typed)
    import logging

    from corral_app.__main__ import main

    for handler in logging.getLogger().handlers:  # As `connect()` arranges before the import.
        handler.setLevel(logging.CRITICAL)
    if hold:
        _arm(folder, *hold)
    with prefect_following_environment():
        if callable(arguments):
            return arguments()
        sys.argv = ["corral", *arguments]
        return main()


def _arm(folder, stage, *moments):
    from corral.registry.journal import Journal

    begin, end, names = Journal.begin_stage, Journal.end_stage, {}

    def reach(name, moment):
        if name == stage and moment in moments:
            (folder / "held").touch()
            wait_until(lambda: not (folder / "held").exists(), seconds=900)

    def begin_stage(journal, owner, name):
        names[number := begin(journal, owner, name)] = name
        reach(name, "begins")
        return number

    def end_stage(journal, number, *outcome):
        reach(names[number], "ends")
        end(journal, number, *outcome)

    Journal.begin_stage, Journal.end_stage = begin_stage, end_stage
