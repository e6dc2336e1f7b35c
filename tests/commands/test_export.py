import csv

import pandas as pd
import pytest

pytestmark = pytest.mark.slow

TABLES = ["submissions", "stages", "stress", "gpu_use", "replies", "usage"]


def test_export_writes_each_table_and_keeps_a_formula_as_text(rig, tmp_path):
    name = rig.deploy_here({"developer_uid": "=cmd()"}).submission_id

    written = rig.run("export", tmp_path / "out")

    paths = [tmp_path / "out" / f"{table}.csv" for table in TABLES]
    rows = [list(csv.DictReader(path.read_text("utf-8-sig").splitlines())) for path in paths]
    assert written == [
        {"path": str(path), "rows": len(each)} for path, each in zip(paths, rows, strict=True)
    ]
    assert [len(each) for each in rows[:-1]] == [1, 8, 1, 1, 2]
    assert {row["submission_id"] for each in rows for row in each} == {name}
    assert rows[0][0]["developer_uid"] == "'=cmd()"

    assert "stages.parquet: 8 rows" in rig.shows("export", tmp_path, "--format=parquet").stdout
    assert list(pd.read_parquet(tmp_path / "submissions.parquet")["developer_uid"]) == ["=cmd()"]


def test_a_folder_that_cannot_be_written_is_refused(rig, tmp_path):
    (tmp_path / "file").touch()
    assert "Cannot write to" in rig.shows("export", tmp_path / "file" / "out", status=2).stderr
