import csv
from datetime import timedelta

import pandas as pd
import pytest

from corral.analytics.export import export
from corral.analytics.fleet import fleet_report
from corral.analytics.usage import read_uses
from corral.basics.errors import Failure, RefusedError
from corral.checks.reports import StressReport
from corral.registry.budget import release
from corral.registry.schema import attempts, now, resizes, servers
from corral.registry.server_history import note

FORMULA = '=HYPERLINK("x")'


@pytest.fixture
def registry(database_url, rig):
    """One model that has held 4 GPUs for three days, and two that ran out of memory."""
    registry = rig.registry
    good, *bad = (
        rig.owner(rig.submit({"developer_uid": name})) for name in (FORMULA, "Zoë", "Zoë")
    )
    for owner, seconds in zip((good, *bad), (10, 20, 90), strict=True):
        number = registry.journal.begin_stage(owner, "VLLMUploader")
        registry.journal.end_stage(number, "Completed", seconds, "-1 files")
    stress = {"requests": 2, "failures": 0, "latencies_seconds": (1, 2), "mean": 1.5}
    registry.save_stress(good, StressReport(percentiles={"95": 1.95}, **stress))
    rig.ask_for_gpus(good.submission_id, 4)
    rig.mark_deployed(good.submission_id)
    with registry.database.writing() as connection:
        began_at = now() - timedelta(days=3)
        connection.execute(attempts.update().values(joined_at=began_at))
        connection.execute(servers.update().values(admitted_at=began_at))
    for owner in bad:
        message = f"Pod {owner.name} ran out of memory."
        rig.lifecycle.fail(owner, Failure(kind="permanent", message=message, stage="VLLMDeployer"))
    return registry


def hours_ago(hours):
    return now() - timedelta(hours=hours)


def read(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_csv_is_safe_in_a_spreadsheet_and_leaves_the_unmeasured_empty(registry, tmp_path):
    assert list(export(registry, tmp_path / "out", "csv").values()) == [3, 3, 1, 1, 0, 4]
    by_day = [float(each["gpu_hours"]) for each in read(tmp_path / "out/usage.csv")]
    assert by_day[1:3] == pytest.approx([96, 96]) and sum(by_day) == pytest.approx(288, abs=1)
    good, bad, _ = read(tmp_path / "out/submissions.csv")
    assert (good["developer_uid"], bad["developer_uid"]) == (f"'{FORMULA}", "Zoë")
    assert (bad["error_stage"], bad["family_friendly_score"]) == ("VLLMDeployer", "")
    assert read(tmp_path / "out/stages.csv")[0]["message"] == "'-1 files"
    assert read(tmp_path / "out/stress.csv")[0]["p95_seconds"] == "1.95"
    assert float(read(tmp_path / "out/gpu_use.csv")[0]["gpu_hours"]) == pytest.approx(288, abs=1)


def test_parquet_keeps_text_and_types_as_they_are(registry, tmp_path):
    export(registry, tmp_path, "parquet")
    table = pd.read_parquet(tmp_path / "submissions.parquet")
    assert table["developer_uid"][0] == FORMULA
    assert str(table["timestamp"].dt.tz) == "UTC"
    assert pd.api.types.is_float_dtype(table["temperature"])
    assert pd.api.types.is_float_dtype(table["family_friendly_score"])
    assert pd.api.types.is_integer_dtype(table["model_num_parameters"])


def test_the_fleet_report_counts_only_its_window(registry):
    outcomes, causes, times, hours, *_ = fleet_report(registry, days=1)
    assert dict(outcomes.rows)["Success rate"] == "33.3% of 3"
    assert [row[:2] for row in causes.rows] == [("2", "VLLMDeployer")]
    assert times.rows == [("VLLMUploader", "3", "20.0 s")]
    assert hours.rows == [(FORMULA, "96.00", "0.00"), ("All together", "96.00", "0.00")]


def test_a_shared_card_counts_its_share_and_sleep_counts_as_saved(database_url, rig):
    database, name = rig.registry.database, rig.submit()
    server = rig.join_on_paper(name)
    rig.mark_deployed(name)
    rig.registry.replicas.sleep(server.server_id, "idle")
    release(database, server.server_id, rig.registry.servers.get(server.server_id).slots)
    plan = server.plan.replace(fit=server.plan.fit.replace(card_share=0.25)).model_dump(mode="json")
    database.write(servers.update().values(plan=plan, admitted_at=hours_ago(48)))
    database.write(attempts.update().values(joined_at=hours_ago(48)))
    database.write(resizes.update().values(at=hours_ago(16)))

    report = {each.title: each.rows for each in fleet_report(rig.registry, days=1)}
    assert report["GPU-hours by model"][0] == (name, "2.00", "4.00")
    assert sum(use.gpu_hours for use in read_uses(rig.registry)) == pytest.approx(8, abs=0.1)


def test_an_outage_lasts_until_its_server_answers_again(database_url, rig):
    name = rig.submit()
    server_id = rig.join_on_paper(name).server_id
    rig.registry.database.write(attempts.update().values(joined_at=hours_ago(99)))
    with rig.registry.database.writing() as connection:
        for hours, kind, reason in (
            *((50, "down", "Long ago."), (49, "ready", "")),
            *((25, "down", "A reboot."), (24.5, "failed", "Again."), (22, "ready", "")),
            *((9, "starting", "Replaced."), (8, "ready", ""), (1, "down", "It died.")),
        ):
            note(connection, server_id, kind, reason, hours_ago(hours))

    (outages,) = (each for each in fleet_report(rig.registry, 1) if "Outages: 2" in each.title)
    assert outages.rows[0][1:] == ("10,800 s", name, "A reboot.")
    assert outages.rows[1][1].endswith("s so far") and outages.rows[1][3] == "It died."


@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_an_empty_registry_gives_empty_tables(rig, form, tmp_path):
    assert set(export(rig.registry, tmp_path / "out", form).values()) == {0}
    assert dict(fleet_report(rig.registry, 7)[0].rows)["Success rate"] == "not measured"


def test_a_folder_that_cannot_be_made_is_refused(rig, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(RefusedError, match="Cannot write"):
        export(rig.registry, tmp_path / "file", "csv")
