"""The machine's Chromium, which can look up no name but this machine's."""

import contextlib
import shutil

from tests.support.tools import need

LAPTOP = {"viewport": {"width": 1366, "height": 768}}
PHONE = {"viewport": {"width": 375, "height": 667}, "is_mobile": True, "has_touch": True}


@contextlib.contextmanager
def chromium():
    """Keep it to one module: Playwright holds the thread's event loop for as long as it runs."""
    from playwright.sync_api import sync_playwright

    need("chromium")
    with sync_playwright() as playwright:
        only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=[only_loopback])
        yield browser
        browser.close()


@contextlib.contextmanager
def tab(browser, device=LAPTOP, **options):
    """Give a new user's page, and fail if a script of it raises."""
    errors = []
    with browser.new_context(**device, **options) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: errors.append(error))
        yield page
    assert not errors


def overflows(page):
    """Say whether the page is wider than the device. A phone widens its window to fit such a page."""
    return page.evaluate("document.documentElement.scrollWidth") > page.viewport_size["width"]
