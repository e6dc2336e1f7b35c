"""The part of benchmarks.fleet that times commands as the registry grows.

One record in twenty is deployed and the rest are torn down. Each has met ten other models.
"""

import os
import random
import re
import statistics
import subprocess
import time
from pathlib import Path

from corral.registry.schema import attempts, battle_tallies, stages, status_changes, submissions
from tests.daemons import CORRAL, Api
from tests.rig import Rig

SIZES = (1000, 3000, 10_000)
TARGET_MIB = 150
COMMANDS = ("list", "list --json", "leaderboard --json", "reconcile --dry-run --json")
STAGES = (
    *("Preflight", "VLLMUploader", "VLLMUploaderAMD", "VLLMTemplater", "VLLMDeployer"),
    *("StressChecker", "OfflineFamilyFriendlyTriggerPipeline", "FamilyFriendlyScorer"),
)


def measure_records(home, database_url):
    rig, chance = Rig(home, database_url=database_url), random.Random(0)
    originals = [add_record(rig, is_live) for is_live in (True, False)]
    names = [owner.submission_id for owner in originals]
    print(f"{'Records':>8}", *(f"{command[:11]:>12}" for command in COMMANDS))
    for size in (len(names), *SIZES):
        grow(rig.registry, originals, names, size, chance)
        seconds = [time_command(command, database_url) for command in COMMANDS]
        print(f"{size:>8,}", *(f"{each:>10.1f} s" for each in seconds), flush=True)
    rig.close()
    return measure_listing(database_url) <= TARGET_MIB


def measure_listing(database_url):
    """The API's peak memory, once it has given every record in one answer."""
    api = Api({"CORRAL_DATABASE_URL": database_url})
    try:
        before, began = peak_mib(api.process), time.perf_counter()
        count, after = len(api.client.get("/models").json()), peak_mib(api.process)
    finally:
        api.kill()
    print(
        f"GET /models gives {count:,} records in {time.perf_counter() - began:.1f} s. The API's "
        f"peak rises from {before:.0f} to {after:.0f} MiB, against a target of {TARGET_MIB}."
    )
    return after


def peak_mib(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1024


def add_record(rig, is_live):
    owner, journal = rig.owner(rig.submit("fleet/model")), rig.registry.journal
    for name in STAGES:
        journal.end_stage(journal.begin_stage(owner, name), "Completed", 1, "")
    rig.mark_deployed(owner.submission_id)
    with rig.registry.evidence.evaluating(owner):
        pass
    if not is_live:
        rig.teardown_on_paper(owner.submission_id)
    return owner


def grow(registry, originals, names, size, chance):
    """Copies the originals' rows, which is far quicker than going through the lifecycle."""
    with registry.database.writing() as connection:

        def rows_of(table, column, value):
            found = connection.execute(table.select().where(table.c[column] == value)).mappings()
            return [{key: row[key] for key in row if key != "id"} for row in found]

        patterns = [
            {
                submissions: rows_of(submissions, "id", owner.submission_id),
                attempts: rows_of(attempts, "attempt_id", owner.attempt),
                status_changes: rows_of(status_changes, "submission_id", owner.submission_id),
                stages: rows_of(stages, "attempt", owner.attempt),
            }
            for owner in originals
        ]
        copies = {table: [] for table in (*patterns[0], battle_tallies)}
        for number in range(len(names), size):
            name, attempt_id = f"model_{number:05}_v1", f"token-{number}"
            keys = {"submission_id": name, "attempt": attempt_id, "attempt_id": attempt_id}
            for table, rows in patterns[number % 20 > 0].items():
                own = {"id": name, "num_battles": 1000} if table is submissions else {}
                copies[table] += [{k: keys.get(k, v) for k, v in r.items()} | own for r in rows]
            for rival in chance.sample(names, min(5, len(names))):
                wins, (a, b) = chance.randint(30, 70), sorted((name, rival))
                tally = {"wins_a": wins, "wins_b": 100 - wins, "ties": 0}
                copies[battle_tallies].append({"model_a": a, "model_b": b, **tally})
            names.append(name)
        for table, rows in copies.items():
            if rows:
                connection.execute(table.insert(), rows)


def time_command(command, database_url):
    environment = os.environ | {"CORRAL_DATABASE_URL": database_url}

    def once():
        began = time.perf_counter()
        subprocess.run(
            [*CORRAL, *command.split()], env=environment, check=True, capture_output=True
        )
        return time.perf_counter() - began

    return statistics.median(once() for _ in range(3))
