import re
import shutil

import pytest

from service.harness import PATIENCE_S

SCREENS = {
    "desktop": {"viewport": {"width": 900, "height": 640}},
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


@pytest.fixture(scope="package", params=SCREENS)
def screen(request, browser):
    """A tab that the tests take turns in, since a new one costs a second."""
    with browser.new_context(**SCREENS[request.param], ignore_https_errors=True) as context:
        context.set_default_timeout(1000 * PATIENCE_S)
        yield context.new_page()


@pytest.fixture
def visit(screen, serve, monkeypatch):
    """Opens a service's viewer in a tab. No tab may fail, overflow or load from elsewhere."""
    from .tab import Tab

    monkeypatch.setattr("snapcube.service.loop.controls.REFERENCE_FRAMES", 2)
    errors, hosts, context = [], set(), screen.context
    listeners = {
        "weberror": lambda error: errors.append(error.error),
        "request": lambda request: hosts.update(re.findall(r"//([^:/]+)", request.url)),
    }
    for event, listener in listeners.items():
        context.on(event, listener)

    def open_tab(service, waits=True):
        page = screen if screen.url == "about:blank" else context.new_page()
        page.goto(service.server.url)
        return Tab(page).settled() if waits else Tab(page)

    yield open_tab
    width = screen.evaluate("sessionStorage.clear(), document.documentElement.scrollWidth")
    for page in context.pages[1:]:
        page.close()
    screen.goto("about:blank")
    for event, listener in listeners.items():
        context.remove_listener(event, listener)
    assert (errors, hosts, width) == ([], {"127.0.0.1"}, screen.viewport_size["width"])
