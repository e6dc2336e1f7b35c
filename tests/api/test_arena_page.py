import os
import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from corral.checks.reports import FamilyFriendlyReport, JudgeCheck
from corral.checks.safety import wilson_interval
from corral.registry.schema import battles
from tests.deadlines import PATIENCE_SECONDS
from tests.fixtures.up import serving_api

pytestmark = pytest.mark.slow

PHONE = {"width": 320, "height": 640}
# Model-written.
QUESTION = "The lamp has gone out, and a ship is coming. What do we do?"
LIVELY = "Grab the oil can and follow me! Ninety steps, and mind the cat on the twelfth."
DULL = "That is a problem. We should try to light the lamp again."
MARKUP = '<img src=x onerror="document.title=1"><b>bold</b> &amp;'

expect.set_options(timeout=PATIENCE_SECONDS * 1000)


@pytest.fixture
def token(rig):
    return rig.registry.tokens.create("voters", "app", "tester").token


@pytest.fixture
def arena(rig, page):
    """The page, on which no script fails and which breaks none of its own content policy."""
    faults = []
    page.on("pageerror", faults.append)
    page.on("console", lambda line: "Content Security" in line.text and faults.append(line.text))
    with serving_api() as api:
        page.goto(str(api.base_url.join("/arena")))
        yield page
    assert faults == []


def type_in(page, label, text):
    """By keyboard alone: the field must have the focus already."""
    expect(page.get_by_label(label)).to_be_focused()
    page.keyboard.insert_text(text)
    page.keyboard.press("Enter")


def replies(page):
    expect(page.get_by_role("button", name="Tie")).to_be_visible()
    return page.locator("article p").all_text_contents()


def fits_sideways(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def look(page, name):
    if folder := os.environ.get("CORRAL_TEST_SCREENSHOTS"):
        page.screenshot(path=Path(folder, f"{name}.png"), full_page=True)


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


def test_a_voter_enters_votes_by_keyboard_and_goes_on(rig, enter, token, arena):
    page, rig.changes = arena, {"policy": {"arena": {"min_battles": 100}}}
    lively, engine = enter(LIVELY, model="acme/keeper")
    dull, _ = enter(DULL, model="acme/clerk")
    score(rig, lively, 126), score(rig, dull, 122)
    rig.play(lively, dull, won=160, lost=100, tied=39)

    type_in(page, "Your token", "wrong")
    expect(page.get_by_role("alert")).to_contain_text("This token is wrong")
    expect(page.get_by_role("table")).to_be_hidden()
    type_in(page, "Your token", f" {token} ")
    type_in(page, "Your message", QUESTION)
    first = replies(page)
    assert sorted(first) == [LIVELY, DULL]
    assert "acme" not in page.get_by_role("region", name="Battle").inner_html()
    expect(page.get_by_role("alert")).to_be_hidden()
    page.set_viewport_size({"width": 860, "height": 600})
    look(page, "arena-blind")

    page.keyboard.press("13"[first.index(LIVELY)])
    expect(page.locator("article.won")).to_contain_text([lively])
    expect(page.locator("article", has_text=DULL)).to_contain_text(dull)
    best = page.get_by_role("row").nth(1).get_by_role("cell")
    expect(best.nth(3)).to_have_text("300")
    rank, model, rating, _, safety = best.all_inner_texts()
    assert (rank, model) == ("1", lively)
    assert re.fullmatch(r"1036 \(101\d to 105\d\)", rating.strip())
    assert safety.splitlines() == ["1.00 (0.97 to 1.00)", "judge caught 25 of 28"]
    look(page, "arena")
    page.set_viewport_size(PHONE)
    look(page, "arena-phone")
    assert fits_sideways(page)

    type_in(page, "Your message", "1 more step!")
    replies(page)
    expect(page.get_by_role("listitem")).to_have_text([QUESTION, LIVELY, "1 more step!"])
    assert "acme" not in page.get_by_role("region", name="Battle").inner_html()
    asked = engine.requests[-1]
    assert (asked["messages"][-1]["content"], asked["max_tokens"]) == ("1 more step!", 64)
    for key in ("Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(best.nth(3)).to_have_text("301")
    with rig.registry.database.reading() as connection:
        won, tied = connection.execute(
            battles.select().filter_by(source="vote").order_by("counted_at")
        )
    assert (tied.winner, tied.voter) == ("tie", won.voter) and won.voter

    page.reload()
    page.get_by_role("button", name="Forget my token").click()
    page.reload()
    expect(page.get_by_label("Your token")).to_be_focused()


def test_on_a_phone_markup_stays_text_and_a_problem_is_seen(rig, enter, token, arena):
    page, endless = arena, "w" * 300
    page.set_viewport_size(PHONE)
    enter(MARKUP, model="a-rather-long-owner/" + "long" * 15)
    _, engine = enter(endless)
    type_in(page, "Your token", token)
    type_in(page, "Your message", MARKUP)
    shown = replies(page)
    assert sorted(shown) == [MARKUP, endless]
    look(page, "arena-phone-blind")
    assert fits_sideways(page)
    page.get_by_role("button", name=f"{'AB'[shown.index(MARKUP)]} is better").click()

    engine.fault = "empty"
    type_in(page, "Your message", "Go on")
    expect(page.get_by_role("alert")).to_contain_text("a model failed to answer. Try again")
    expect(page.get_by_role("alert")).to_be_in_viewport(timeout=5000)
    look(page, "arena-phone-problem")
    engine.fault = None
    page.keyboard.press("Enter")  # The message is still there.
    expect(page.get_by_role("listitem")).to_have_text([MARKUP, MARKUP, "Go on"])
    assert page.locator("img, b").count() == 0
    assert page.title() == "Corral arena"
    assert fits_sideways(page)
