import re
import shutil

import pytest

from service.harness import PATIENCE_S

SCREENS = {
    "desktop": {"viewport": {"width": 1100, "height": 750}},
    "phone": {"viewport": {"width": 360, "height": 640}, "has_touch": True, "is_mobile": True},
}


@pytest.fixture(scope="package")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs Chromium")
    playwright.expect.set_options(timeout=1000 * PATIENCE_S)
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=["--disable-gpu"])


@pytest.fixture(params=SCREENS)
def visit(request, browser, serve, monkeypatch):
    """Opens a service's viewer in a new tab. No tab may fail, overflow or load from elsewhere."""
    from .tab import Tab

    monkeypatch.setattr("snapcube.service.loop.controls.REFERENCE_FRAMES", 2)
    errors, hosts, screen = [], set(), SCREENS[request.param]
    with browser.new_context(**screen, ignore_https_errors=True) as context:
        context.set_default_timeout(1000 * PATIENCE_S)
        context.on("weberror", lambda error: errors.append(error.error))
        context.on("request", lambda request: hosts.update(re.findall(r"//([^:/]+)", request.url)))

        def open_tab(service, waits=True):
            tab = Tab(context.new_page(), screen.get("has_touch", False))
            tab.page.goto(service.server.url)
            return tab.settled() if waits else tab

        yield open_tab
        widths = {page.evaluate("document.documentElement.scrollWidth") for page in context.pages}
    assert (errors, hosts, widths) == ([], {"127.0.0.1"}, {screen["viewport"]["width"]})
