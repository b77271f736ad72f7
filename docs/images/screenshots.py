"""Take the manual's pictures of the viewer again. It needs Chromium and Playwright."""

import io
import re
import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path

from PIL import Image
from playwright.sync_api import expect, sync_playwright

from snapcube.service.config import Config
from snapcube.service.running import Service

SIDE = 256  # of the cubes


@contextmanager
def viewer(browser, **settings):
    with tempfile.TemporaryDirectory() as folder:
        output = {"folder": Path(folder, "out"), "min_free_mb": 1}
        source = {"simulated": {"fps": 2}}
        with Service(Config(**settings, source=source, server={"port": 0}, output=output)) as run:
            run.start()
            page = browser.new_page(viewport={"width": 1200, "height": 800})
            page.set_default_timeout(120_000)
            page.goto(run.server.url)
            page.wait_for_selector("#stage[aria-busy=false]")
            yield page
            page.close()


def pick(page, name, x, y, side):
    box = page.locator("#picture").bounding_box()
    scale = box["width"] / SIDE
    for offset, button in (0.5, page.mouse.down), (side - 0.5, page.mouse.up):
        page.mouse.move(box["x"] + (x + offset) * scale, box["y"] + (y + offset) * scale)
        button()
    page.locator("#probes input").last.fill(name)


def save(page, name):
    expect(page.locator("#toast")).to_be_hidden()
    page.evaluate("document.activeElement.blur()")
    page.wait_for_selector("#stage[aria-busy=false]")
    page.evaluate("document.getElementById('log-note').hidden = true")  # a temporary folder
    picture = Image.open(io.BytesIO(page.screenshot())).convert("RGB")
    picture.save(Path(__file__).with_name(name), quality=85, subsampling=0, optimize=True)


def main():
    expect.set_options(timeout=120_000)
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        with viewer(browser, camera="array", seed=1) as page:
            for place in (
                ("card", 52, 52, 24),
                ("", 170, 50, 12),
                ("", 190, 130, 12),
                ("", 80, 190, 1),
            ):
                pick(page, *place)
            save(page, "viewer.png")
        with viewer(browser, camera="array_nir") as page:
            pick(page, "card", 52, 52, 24)
            page.fill("#level", "90")
            page.click("#white")
            expect(page.locator("#references")).to_contain_text("White: taken")
            page.click("#reflectance")
            pick(page, "leaf", 120, 55, 16)
            pick(page, "paint", 205, 95, 16)
            save(page, "ndvi-white.jpg")
            page.click("[data-mode=index]")
            page.click("[data-panel=log]")
            page.click("#log")
            expect(page.locator("#log-note")).to_contain_text(
                re.compile(r"\b([3-9]\d|\d{3}) frames")
            )
            page.hover("#overlay")
            save(page, "ndvi-log.jpg")


if __name__ == "__main__":
    main()
