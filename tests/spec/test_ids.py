import re

from hypothesis import given
from hypothesis import strategies as st

from corral.spec.ids import series, submission_id

repos = st.from_regex(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,40}/[A-Za-z0-9_][\w.-]{0,40}", fullmatch=True)
versions = st.integers(1, 10**8 - 1)


def test_an_id_has_the_shape_that_operators_know():
    assert re.fullmatch(
        r"acme-story-v8b-mix-lr5_\d{5}_v11", submission_id("Acme/Story_v8b.mix-lr5e-6-long", 11)
    )


def test_an_owner_that_starts_with_a_digit_gets_a_letter():
    assert submission_id("01-ai/Yi-6B", 1).startswith("m-01-ai-yi-6b_")


@given(repos, versions)
def test_every_id_is_short_and_makes_a_kubernetes_name(repo, version):
    name = submission_id(repo, version)
    assert len(name) <= 32
    assert re.fullmatch(rf"[a-z]([a-z0-9-]*[a-z0-9])?_\d{{5}}_v{version}", name)


def test_repositories_whose_ids_would_collide_share_a_counter():
    seen = {}
    for number in range(5000):
        repo = f"acme/a-very-long-name-that-is-cut-{number}"
        if other := seen.get(submission_id(repo, 1)):
            assert series(other) == series(repo)
            return
        seen[submission_id(repo, 1)] = repo
    raise AssertionError("no collision was found, so nothing was tested")
