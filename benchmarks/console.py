"""The time from a click until a view of the console is drawn, with 10,000 submissions.

    python -m benchmarks.console

One in twenty is deployed, on a server of its own. Each has met ten other models, and each deployed
one has had requests with two tokens on each of 30 days. The registry is SQLite. No engine runs.
"""

import gc
import os
import random
import statistics
import sys
import tempfile
import time
from datetime import timedelta
from pathlib import Path

import sqlalchemy as sa
from playwright.sync_api import sync_playwright

from benchmarks.fleet_records import add_record, grow
from corral.analytics.usage import last_days
from corral.registry.schema import attempts, now, servers, submissions, usage
from tests.daemons import TOKEN
from tests.fixtures.browser import OFFLINE, chromium
from tests.fixtures.up import serving_api
from tests.rig import Rig

SUBMISSIONS = 10_000
TARGET_SECONDS = 1
VIEWS = {
    "fleet": "Page 1 of",
    "models": "Older",
    "models?q=model_00777": "model_00777_v1",
    "models/model_00020_v1": "Facts",
    "models/model_00020_v1/traffic": "By day",
    "playground": "Compare with",
    "usage": "Who uses what",
    "usage?days=30": "Who uses what",
    "leaderboard": "Page 1 of",
    "api": "/models/submit",
}


def fill(rig):
    originals = [add_record(rig, is_live) for is_live in (True, False)]
    names = [owner.submission_id for owner in originals]
    pattern = rig.join_on_paper(name := rig.submit())
    rig.mark_deployed(name, "http://127.0.0.1:0")
    grow(rig.registry, originals, names, SUBMISSIONS, random.Random(0))
    with rig.registry.database.writing() as connection:
        server = connection.execute(servers.select()).one()._asdict()
        listed = sa.select(*submissions.c["id", "attempt", "status"]).where(
            submissions.c.id != name
        )
        plan, counts = pattern.plan.model_dump(mode="json"), []
        for number, (model, attempt, status) in enumerate(connection.execute(listed).all()):
            is_live, began = status == "deployed", now() - timedelta(hours=number / 4 + 8)
            own = {"id": f"server-{number}", "admitted_at": began}
            state = "ready" if is_live else "stopped"
            connection.execute(servers.insert(), server | own | {"state": state})
            share = {"server_id": own["id"], "joined_at": began, "plan": plan}
            share["released_at"] = None if is_live else began + timedelta(hours=8)
            connection.execute(attempts.update().filter_by(attempt_id=attempt), share)
            counts += [
                (day, model, "", token, 200, 1, 9000, 3000, [[n, 10] for n in range(20)])
                for day in last_days(30 * is_live)
                for token in ("site", "app")
            ]
        connection.execute(
            usage.insert(), [dict(zip(usage.c.keys(), it, strict=True)) for it in counts]
        )


def time_view(page, view, words):
    page.evaluate("location.hash = '#/nowhere'")
    page.get_by_text("no such view").wait_for()
    began = time.perf_counter()
    page.evaluate("view => location.hash = `#/${view}`", view)
    page.wait_for_function(
        "words => document.getElementById('view').textContent.includes(words)", arg=words
    )
    return time.perf_counter() - began


def main():
    gc.set_threshold(100_000)  # As `corral` does.
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        os.environ.pop("CORRAL_DATABASE_URL", None)
        os.environ.update(CORRAL_HOME=folder, PREFECT_HOME=folder)
        os.environ["PREFECT_API_URL"] = "http://127.0.0.1:0/api"  # The views do not wait for it.
        fill(Rig(Path(folder)))
        browser = playwright.chromium.launch(executable_path=chromium(), args=OFFLINE)
        page, medians = browser.new_page(bypass_csp=True), []
        page.set_default_timeout(300_000)
        with serving_api() as api:
            page.goto(str(api.base_url))
            page.get_by_label("Your token").fill(TOKEN)
            page.keyboard.press("Enter")
            page.get_by_text(VIEWS["fleet"]).wait_for()
            print(f"{'View':32}{'First':>8}{'Median of 3 more':>18}")
            for view, words in VIEWS.items():
                first, *later = (time_view(page, view, words) for _ in range(4))
                medians.append(statistics.median(later))
                print(f"{view:32}{first:>6.2f} s{medians[-1]:>16.2f} s", flush=True)
            browser.close()
    sys.exit(max(medians) > TARGET_SECONDS)


if __name__ == "__main__":
    main()
