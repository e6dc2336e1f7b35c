import os
import subprocess

import pytest
from playwright.sync_api import expect

from corral.basics.errors import Failure
from corral.checks.reports import StressReport
from corral.registry.schema import servers
from corral.spec.weight_sets import LiveAdapter, Merge
from tests.daemons import TOKEN
from tests.fixtures.up import serving_api

pytestmark = pytest.mark.slow

MARKUP = '<img src=x onerror="document.title=1"><b>bold</b> &amp;'


@pytest.fixture
def visitor(rig, visit):
    with serving_api() as api:
        visitor = visit(api)
        yield visitor
        visitor.page.close()


def follow(page, name, **options):
    page.get_by_role("link", name=name, exact=True, **options).first.click()


def region(page, name):
    return page.get_by_role("region", name=name)


def test_an_operator_follows_the_fleet_and_its_models(rig, enter, route_service, visitor):
    page = visitor.page
    visitor.open("/", TOKEN)
    expect(region(page, "Deploy your first model")).to_contain_text("corral deploy")
    visitor.look("console-empty")

    # It updates itself.
    (stable, _), (canary, _) = enter("Hi.", 1, {"model_name": MARKUP}), enter("Hi.", 1)
    route_service.give(stable)
    route_service.give_share(route_service.routes()["story"], canary, 0.25, "tester", MARKUP)
    pending = rig.submit({"model_name": "newcomer"})
    stage = rig.registry.journal.begin_stage(rig.owner(pending), "VLLMUploader")
    expect(region(page, "Deploying")).to_contain_text("newcomer VLLMUploader")
    expect(region(page, "Routes")).to_contain_text(f"{MARKUP} 75%")
    plan = rig.registry.attempt(canary).plan
    live = LiveAdapter(base_files=(), rank=8, has_own_chat=False)
    merge = Merge(base_repo="acme/base", base_commit="0" * 40, files=(), live=live)
    uri = rig.registry.record(canary).weights_uri
    rig.registry.save_plan(plan.replace(weights=plan.weights.replace(merge=merge)), uri)
    expect(region(page, "Servers")).to_contain_text("tiny v2 live adapter")
    follow(page, "newcomer")
    expect(region(page, "Stages")).to_contain_text("VLLMUploader Running")
    rig.registry.journal.end_stage(stage, "Failed", 2, "")
    rig.lifecycle.fail(rig.owner(pending), Failure(kind="permanent", message=MARKUP))
    expect(page.locator(".notice.bad:visible")).to_contain_text(MARKUP)
    for number in range(3):
        rig.registry.journal.write(pending, "INFO", f"Line {number}: {MARKUP}")
    follow(page, "Log")
    expect(page.locator(".log li").first).to_contain_text(f"Line 2: {MARKUP}")

    # Every view has an address, and long lists are searched and paged, newest first.
    page.get_by_label("Search the log").fill("line 1")
    expect(page.locator(".log li")).to_have_count(1)
    page.reload()
    expect(page.locator(".log li")).to_contain_text(["Line 1"])
    names = [rig.submit() for _ in range(25)]
    follow(page, "Models")
    expect(page.locator("tbody tr").first).to_contain_text(names[-1])
    follow(page, "Older")
    expect(page.locator("tbody tr")).to_contain_text([pending, canary, stable])
    page.get_by_label("Search models").fill("NEWCOMER")
    expect(page.locator("tbody tr")).to_contain_text([pending])
    expect(page.locator("tbody tr")).to_have_count(1)

    stress = {"requests": 2, "failures": 0, "latencies_seconds": (1, 2), "mean": 1.5}
    report = StressReport(percentiles={"50": 1.5, "95": 1.95}, input_tokens=(9, 9), **stress)
    rig.registry.save_stress(rig.owner(stable), report)
    rig.qualify_on_paper(canary, stable)
    visitor.use_phone()
    page.emulate_media(color_scheme="dark")
    for address, words in {
        "fleet": "Needs a person",
        "fleet/story": "This step of the canary",
        "models": "Newest first",
        f"models/{stable}": "History",
        f"models/{stable}/evidence": "Latency by percentile",
        f"models/{canary}/evidence": "tasks-20.0%",
        f"models/{stable}/traffic": "By day",
        "usage?by=token": "Days with no request",
        "leaderboard": "Not rated yet",
        "api": "/models/submit",
        "api/Record": "cleanup_pending",
        "nowhere": "no such view",
    }.items():
        visitor.open(f"/#/{address}")
        expect(page.locator("#view")).to_contain_text(words)
        assert page.locator("#view img, #view b").count() == 0
        visitor.look(f"console-phone-{address.replace('/', '-')}")

    # What was read stays when the API is lost.
    visitor.open("/#/models/missing")
    expect(page.get_by_role("alert")).to_contain_text("missing")
    follow(page, "Fleet")
    expect(region(page, "Needs a person")).to_contain_text(MARKUP)
    page.route("**/status", lambda route: route.abort())
    expect(page.get_by_role("alert")).to_contain_text("may be out of date")
    expect(region(page, "Routes")).to_contain_text("story")
    page.unroute("**/status")
    expect(page.get_by_role("alert")).to_have_count(0)


def test_the_playground_streams_two_replies_and_says_when_one_wakes(rig, enter, visitor):
    page, own = visitor.page, {"developer_uid": "al"}
    (first, engine), (second, _) = enter("One two three", 1, own), enter(MARKUP, 1, own)
    enter("Another developer's.", 1)
    token = rig.registry.tokens.create("al", "developer", "tester").token
    visitor.open("/#/playground", token)
    expect(page.get_by_role("combobox", name="Model").locator("option")).to_have_text(
        [first, second]
    )
    expect(page.get_by_role("link", name="Fleet")).to_have_count(0)
    page.get_by_label("Compare with").select_option(second)

    sleeper = servers.update().filter_by(id=rig.registry.attempt(second).server_id)
    rig.registry.database.write(sleeper.values(state="starting"))
    expect(page.get_by_label("Compare with")).to_contain_text("(starting)")
    engine.may_finish.clear()
    question = "What's $(this) `here`?"
    page.get_by_label("Your message").focus()
    visitor.type_in("Your message", question)
    left, right = page.locator("article").nth(0), page.locator("article").nth(1)
    expect(left).to_contain_text("One two")
    expect(left).to_contain_text("First token in")
    expect(left).not_to_contain_text("three")
    expect(right).to_contain_text("waking")
    visitor.look("console-waking")
    engine.may_finish.set()
    rig.registry.database.write(sleeper.values(state="ready"))
    expect(left).to_contain_text("3 tokens in")
    expect(right).to_contain_text(MARKUP)

    # A failure is told, and neither it nor a reload loses a word.
    engine.fault = "error"
    visitor.type_in("Your message", "And then?")
    expect(page.get_by_role("alert")).to_have_count(1)
    page.keyboard.insert_text("A draft")
    page.reload()
    expect(page.get_by_label("Your message")).to_have_value("A draft")
    expect(left).to_contain_text("One two three")
    visitor.use_phone()
    visitor.look("console-phone-playground")

    # The code that it shows makes the same call.
    engine.fault = None
    page.get_by_text("Code for the same call").click()
    python, curl = page.locator("pre").all_text_contents()[:2]
    compile(python, "snippet", "exec")
    shell = {"env": os.environ | {"CORRAL_TOKEN": token}, "capture_output": True, "text": True}
    assert "three" in subprocess.run(["sh", "-c", curl], check=True, **shell).stdout
    said = [each["content"] for each in engine.requests[-1]["messages"]]
    assert said == [question, "One two three", "And then?"]
    assert token not in python + curl
