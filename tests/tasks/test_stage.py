"""A new stage needs nothing but its own function, as the manual says."""

import pytest

from corral.basics.errors import RefusedError

pytestmark = pytest.mark.slow


def test_a_new_stage_hands_on_its_value_and_is_in_the_record(rig, prefect):
    from prefect import flow

    from tasks.runtime.run import open_run
    from tasks.runtime.stage import Done, stage

    @stage("LicenceChecker", deadline=60, retries=1)
    def check_licence(run, repo):
        if not repo.startswith("acme/"):
            raise RefusedError("Only our own models are licensed.")
        return Done(repo.upper(), "licensed")

    @flow
    def checking(submission_id):
        with open_run(submission_id) as run:
            check_licence(run, check_licence(run, "acme/story"))

    assert checking(rig.submit(), return_state=True).is_failed()

    record = rig.only_record()
    assert [(each.name, each.state, each.message) for each in record.stages] == [
        ("LicenceChecker", "Completed", "licensed"),
        ("LicenceChecker", "Failed", "Only our own models are licensed."),
    ]
    assert (record.status, record.error.stage) == ("failed", "LicenceChecker")
