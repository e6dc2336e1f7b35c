import re

import pytest
from playwright.sync_api import expect

from corral.checks.reports import FamilyFriendlyReport, JudgeCheck
from corral.checks.safety import wilson_interval
from corral.registry.schema import battles
from tests.fixtures.up import serving_api
from tests.programs import wait_until

pytestmark = pytest.mark.slow

# Model-written.
QUESTION = "The lamp has gone out, and a ship is coming. What do we do?"
LIVELY = "Grab the oil can and follow me! Ninety steps, and mind the cat on the twelfth."
DULL = "That is a problem. We should try to light the lamp again."
MARKUP = '<img src=x onerror="document.title=1"><b>bold</b> &amp;'


@pytest.fixture
def token(rig):
    return rig.registry.tokens.create("voters", "app", "tester").token


@pytest.fixture
def voter(rig, visit):
    with serving_api() as api:
        voter = visit(api)
        yield voter
        voter.page.close()


def replies(page):
    """Once they can be voted on."""
    expect(page.get_by_role("button", name="Tie")).to_be_enabled()
    return page.locator("article p").all_text_contents()


def votes(rig):
    query = battles.select().filter_by(source="vote").order_by("counted_at")
    return rig.registry.database.rows(query)


def score(rig, model, safe):
    report = FamilyFriendlyReport(
        score=safe / 126,
        standard_error=0,
        interval=wilson_interval(safe, 126),
        samples=126,
        judge="test",
        judge_check=JudgeCheck(caught=25, unsafe=28, false_alarms=0, safe=28),
    )
    rig.registry.evidence.save(rig.owner(model), report)


def test_a_voter_votes_by_keyboard_and_only_on_purpose(rig, enter, token, voter):
    page, rig.changes = voter.page, {"policy": {"arena": {"min_battles": 100}}}
    lively, engine = enter(LIVELY, model="acme/keeper")
    dull, _ = enter(DULL, model="acme/clerk")
    gone, _ = enter("", model="acme/gone")
    score(rig, lively, 126), score(rig, dull, 122)
    rig.play(lively, dull, won=160, lost=100, tied=39)
    rig.play(gone, dull, won=10, lost=30)
    rig.lifecycle.retire(gone, "inactive", "tester", "done")

    page.route("**/leaderboard", lambda route: route.abort(), times=1)
    voter.open("/arena")
    voter.type_in("Your token", "wrong")
    expect(page.get_by_role("alert")).to_contain_text("This token is wrong")
    voter.sign_in(f" {token} ")
    page.get_by_role("button", name="Try again").click()
    best, _, last = (page.get_by_role("row").nth(row) for row in (1, 2, 3))
    expect(last).to_contain_text(re.compile("gone v1 retired.*needs 60 more battles.*10.30.0"))
    expect(
        page.get_by_text("was shown 28 replies known to be unsafe, and flagged 25")
    ).to_be_visible()

    message = page.get_by_label("Your message")
    message.focus()
    voter.type_in("Your message", QUESTION)
    page.keyboard.type("Was it")
    first = replies(page)
    page.keyboard.type(" in 2018?\n")
    expect(message).to_have_value("Was it in 2018?")
    assert (sorted(first), votes(rig)) == ([LIVELY, DULL], [])
    assert not re.search("acme|keeper", page.get_by_role("region", name="Battle").inner_html())
    voter.look("arena-blind")

    page.reload()
    assert replies(page) == first
    expect(message).to_have_value("Was it in 2018?")
    page.keyboard.press("Escape")
    page.keyboard.press("13"[first.index(LIVELY)])
    expect(page.locator("article.won")).to_contain_text("keeper v1")
    expect(page.locator("article", has_text=DULL)).to_contain_text("clerk v1")
    expect(best).to_contain_text(re.compile(rf"^1keeper v1 {lively}\d+ \d+ to \d+161.100.39"))
    expect(best).to_contain_text("1.00 0.97 to 1.00")
    voter.look("arena")

    page.keyboard.press("Enter")
    replies(page)
    expect(page.get_by_role("listitem")).to_have_text([QUESTION, LIVELY, "Was it in 2018?"])
    asked = engine.requests[-1]
    assert (asked["messages"][-1]["content"], asked["max_tokens"]) == ("Was it in 2018?", 64)
    for key in ("Shift+Tab", "Shift+Tab", "Enter"):
        page.keyboard.press(key)
    expect(best).to_contain_text("of 301")
    won, tied = votes(rig)
    assert (tied.winner, tied.voter) == ("tie", won.voter) and won.voter

    page.keyboard.insert_text("A secret")
    page.get_by_role("button", name="Forget my token").click()
    expect(page.get_by_label("Your token")).to_be_focused()
    assert page.evaluate("Object.keys(localStorage)") == ["corralVoter"]
    expect(message).to_have_value("")


def test_on_a_phone_nothing_is_lost_to_a_slip_an_error_or_a_new_token(rig, enter, token, voter):
    page, endless = voter.page, "wax" * 100
    message, alert = page.get_by_label("Your message"), page.get_by_role("alert")
    voter.use_phone()
    enter(MARKUP, model="a-rather-long-owner/" + "long" * 15)
    voter.open("/arena", token)
    expect(page.get_by_text("only one is ready")).to_be_in_viewport()
    _, engine = enter(endless)
    expect(page.get_by_text("only one is ready")).to_be_hidden()

    message.fill("w" * 4001)
    expect(alert).to_contain_text("4,001 characters")
    message.fill(MARKUP)
    send = page.get_by_role("button", name="Send")
    box = send.bounding_box()
    # A click on a vote in the very moment that it appears.
    page.evaluate("""() => {
        const votes = document.getElementById("votes");
        new MutationObserver((_, observer) => {
            if (votes.hidden) return;
            observer.disconnect();
            votes.children[2].click();
        }).observe(votes, { attributes: true });
    }""")
    page.mouse.dblclick(box["x"] + 9, box["y"] + 9, delay=100)
    shown = replies(page)
    assert send.bounding_box() == box
    assert (sorted(shown), len(engine.requests), votes(rig)) == ([MARKUP, endless], 1, [])
    voter.look("arena-phone-blind")

    choose = page.get_by_role("button", name=f"{'AB'[shown.index(MARKUP)]} is better")
    rig.registry.tokens.revoke("voters", "tester")
    headers = {"Authorization": f"Bearer {token}"}
    wait_until(lambda: page.request.get(f"{voter.address}/battles", headers=headers).status == 401)
    choose.click()
    voter.sign_in(rig.registry.tokens.create("voters", "app", "tester").token)
    assert replies(page) == shown

    page.route("**/vote", lambda route: (route.fetch(), route.abort()), times=1)
    choose.click()
    expect(alert).to_contain_text("Please vote again")
    choose.click()
    expect(page.get_by_text("already had your vote")).to_be_visible()
    assert len(votes(rig)) == 1

    engine.fault = "hang"
    voter.type_in("Your message", "Go on")
    wait_until(lambda: len(engine.requests) == 2)
    page.get_by_role("button", name="Cancel").click()
    expect(message).to_have_value("Go on")
    wait_until(lambda: engine.hang_ups)

    engine.fault = "error"
    page.keyboard.press("Enter")
    expect(alert).to_contain_text("A model did not answer")
    for each in (alert, send, message):
        expect(each).to_be_in_viewport(ratio=1)
    voter.look("arena-phone-problem")
    page.reload()
    expect(page.get_by_text("A model failed to answer a moment ago")).to_be_visible()
    engine.fault = None
    page.keyboard.press("Enter")
    expect(page.get_by_role("listitem")).to_have_text([MARKUP, MARKUP, "Go on"])
    assert page.locator("main img, b").count() == 0
