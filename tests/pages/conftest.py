import os
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.deadlines import PATIENCE_SECONDS

expect.set_options(timeout=PATIENCE_SECONDS * 1000)


class Visitor:
    """A person with a browser of their own."""

    def __init__(self, page, address):
        self.page, self.address = page, address

    def open(self, path, token=None):
        self.page.goto(self.address + path)
        if token:
            self.sign_in(token)

    def sign_in(self, token):
        with self.page.expect_navigation():
            self.type_in("Your token", token)

    def type_in(self, label, text):
        """By keyboard alone: the field must have the focus already."""
        expect(self.page.get_by_label(label, exact=True)).to_be_focused()
        self.page.keyboard.insert_text(text)
        self.page.keyboard.press("Enter")

    def use_phone(self):
        self.page.set_viewport_size({"width": 340, "height": 640})

    def look(self, name):
        """Nothing may stick out sideways. CORRAL_TEST_SCREENSHOTS names a folder for pictures."""
        assert self.page.evaluate("document.documentElement.scrollWidth <= innerWidth"), name
        if folder := os.environ.get("CORRAL_TEST_SCREENSHOTS"):
            self.page.screenshot(path=Path(folder, f"{name}.png"), full_page=True)


@pytest.fixture
def visit(browser):
    """Makes a `Visitor`, on whose pages no script may fail, break the content policy or leave."""
    faults, contexts = [], []

    def visit(api):
        address = str(api.base_url).rstrip("/")
        contexts.append(browser.new_context(viewport={"width": 1200, "height": 760}))
        page = contexts[-1].new_page()
        page.set_default_timeout(PATIENCE_SECONDS * 1000)
        page.on("pageerror", faults.append)
        page.on(
            "console", lambda line: "Content Security" in line.text and faults.append(line.text)
        )
        page.on("request", lambda it: it.url.startswith(address) or faults.append(it.url))
        return Visitor(page, address)

    yield visit
    for context in contexts:
        context.close()
    assert faults == []
