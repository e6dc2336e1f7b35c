import json
import random

from benchmarks.fleet_records import add_record, grow
from corral_app.commands.records import list_


def test_a_long_list_has_every_record_once_and_in_order(rig, capsys):
    originals = [add_record(rig, is_live) for is_live in (True, False)]
    grow(
        rig.registry, originals, [each.submission_id for each in originals], 1001, random.Random(0)
    )
    records = rig.registry.records()

    list_(json=True, registry=rig.registry)
    assert json.loads(capsys.readouterr().out) == [each.model_dump(mode="json") for each in records]

    list_(registry=rig.registry)
    header, *rows = capsys.readouterr().out.splitlines()[2:]
    assert [row.split()[0] for row in rows] == [each.submission_id for each in records]
    assert {row.index("anonymous") for row in rows} == {header.index("Developer")}
