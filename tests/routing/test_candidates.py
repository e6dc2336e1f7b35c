from corral.checks.reports import FamilyFriendlyReport
from corral.routing.candidates import due, nominate, strike_off


def test_the_newest_scored_commit_is_due_once_and_no_older_one_after_it(
    rig, route_service, database_url
):
    def deploy(name):
        report = FamilyFriendlyReport(score=1, standard_error=0, samples=9, judge="test")
        rig.mark_deployed(name)
        assert name not in due(rig.registry).values()
        rig.registry.evidence.save(rig.owner(name), report)

    slow, old, new, newest = commits = [rig.submit() for _ in range(4)]
    for name in commits * 2:
        nominate(rig.registry, name, "story")
    deploy(old), deploy(new)
    assert due(rig.registry) == {"story": new}

    strike_off(rig.registry, new, "story")
    nominate(rig.registry, new, "story")
    deploy(slow)
    assert due(rig.registry) == {}

    (
        route_service.give(old),
        route_service.give_share(route_service.record("story"), new, 0.5, "watch", "trial"),
    )
    deploy(newest)
    assert due(rig.registry) == {}
    route_service.roll_back("story", "watch", "failed")
    assert due(rig.registry) == {"story": newest}
