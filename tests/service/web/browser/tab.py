"""A tab of the viewer, used by mouse on a desktop and by finger on a phone."""

import base64
import csv
import re

import cv2
import numpy as np
import pytest

expect = pytest.importorskip("playwright.sync_api").expect

LIVE = {"camera": "rgb", "source": {"simulated": {"size": 64, "fps": 3}}}  # the quickest to solve
PRESSED = "aria-pressed", "true"
NUMBER = r"-?\d+\.?\d*(?:e-?\d+)?"


def rows_of(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


class Tab:
    def __init__(self, page):
        self.page, self.has_touch = page, page.evaluate("navigator.maxTouchPoints > 0")
        self._input = page.context.new_cdp_session(page)

    def __getitem__(self, selector):
        return self.page.locator(selector)

    def settled(self):
        """Once the picture is that of the last choice."""
        self.page.wait_for_selector("#stage[aria-busy=false]")
        return self

    def press(self, selector):
        self.page.wait_for_selector("[aria-busy=true]:not(#stage)", state="detached")
        self[selector].click()
        return self

    def choose(self, mode):
        self.press(f"button[data-mode={mode}]")
        self.page.wait_for_selector(f"#stage[data-mode={mode}][aria-busy=false]")

    def open_panel(self, name):
        self.press(f"button[data-panel={name}]")

    def enter(self, selector, text):
        self[selector].fill(text)
        self[selector].press("Enter")

    def says(self, selector, words):
        expect(self[selector]).to_contain_text(words)

    def numbers(self, selector):
        return [float(each) for each in re.findall(NUMBER, self[selector].inner_text())]

    @property
    def frame(self):
        return int(self["#stage"].get_attribute("data-frame"))

    def goes_past(self, frame):
        self.page.wait_for_function(
            "frame => document.getElementById('stage').dataset.frame > frame", arg=frame
        )

    def place(self, x, y):
        """Of a pixel, on the screen."""
        self["#stage"].scroll_into_view_if_needed()
        box, size = self["#picture"].bounding_box(), self["#picture"].evaluate("c => c.width")
        return np.array([box["x"], box["y"]]) + np.add((x, y), 0.5) * box["width"] / size

    def touch(self, *steps):
        """Each step has the place of every finger."""
        for kind, places in [("Start", steps[0]), *(("Move", s) for s in steps[1:]), ("End", [])]:
            points = [{"x": x, "y": y, "id": n} for n, (x, y) in enumerate(places)]
            event = {"type": f"touch{kind}", "touchPoints": points}
            self._input.send("Input.dispatchTouchEvent", event)

    def drag(self, start, end):
        start, end = self.place(*start), self.place(*end)
        if self.has_touch:
            return self.touch([start], [end])
        for place, button in [(start, self.page.mouse.down), (end, self.page.mouse.up)]:
            self.page.mouse.move(*place)
            button()

    def pick(self, x, y, width=1, height=1, name=None):
        self.drag((x, y), (x + width - 1, y + height - 1))
        self.says("#probes", f"{x}, {y}")
        if name:
            self["#probes input"].last.fill(name)
        self.settled()

    def point(self, x, y):
        """A finger cannot hover, so it picks too."""
        if self.has_touch:
            self.touch([self.place(x, y)])
        else:
            self.page.mouse.move(*self.place(x, y))
        self.says("#readout", f"x {x}, y {y} ")
        self.settled()

    def pixels(self, canvas="#picture"):
        url = self[canvas].evaluate("canvas => canvas.toDataURL()")
        content = np.frombuffer(base64.b64decode(url.partition(",")[2]), np.uint8)
        return cv2.imdecode(content, cv2.IMREAD_COLOR)[..., ::-1].astype(int)

    def download(self, selector):
        with self.page.expect_download() as download:
            self.press(selector)
        return download.value

    def take_white(self, service):
        card = service.loop.source.white_patch
        self.pick(card.x, card.y, card.width, card.height, "card")
        self["#level"].fill("90")
        self.press("#white").says("#references", "White: taken")
