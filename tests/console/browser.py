"""Headless Chromium, kept from calling home."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

PROGRAM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
DESKTOP = {"width": 1360, "height": 860}
PHONE = {"width": 360, "height": 740}


@contextmanager
def chromium():
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=PROGRAM, args=FLAGS) as browser:
        yield browser


def settle(page):
    """Wait until the view has drawn all that it asked for."""
    page.evaluate("() => new Promise((done) => setTimeout(done))")
    page.locator("main[aria-busy=false]:not(:has([aria-busy=true]))").wait_for()
