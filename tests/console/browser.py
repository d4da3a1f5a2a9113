"""Headless Chromium, kept from calling home."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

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

expect.set_options(timeout=30_000)


@contextmanager
def chromium():
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=PROGRAM, args=FLAGS) as browser:
        yield browser


def settle(page):
    """Wait until the view has drawn all that it asked for."""
    page.evaluate("() => new Promise((done) => setTimeout(done))")
    page.locator("main[aria-busy=false]:not(:has([aria-busy=true]))").wait_for()


def visit(page, service, address=""):
    page.goto(f"{service.http.base_url}/#/{address}")
    settle(page)


def press(page, name, role="button"):
    page.get_by_role(role, name=name, exact=True).click()
    settle(page)


def switch(page, name):
    page.locator(".segments").get_by_text(name, exact=True).click()
    settle(page)


def drop(page, name, text):
    """Drop a file on the page, and not on its drop zone."""
    page.evaluate(
        """([name, text]) => {
            const dataTransfer = new DataTransfer();
            dataTransfer.items.add(new File([text], name));
            document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
        }""",
        [name, text],
    )


def run_job(page, service, kind):
    """Run the job that the page is waiting for."""
    page.locator(".progress", has_text="queued").first.wait_for()
    service.run_jobs(kind)


def plotted(page, description):
    """The data of a plot, [xs, ys, ...], once it is known to have left ink on its canvas."""
    plot = page.get_by_role("img", name=description).first
    plot.locator("canvas").wait_for()
    assert plot.locator("canvas").evaluate(
        "(canvas) => canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height).data.some(Boolean)"
    )
    return plot.evaluate("(plot) => plot.data")


def curl_of(part):
    """The first command that a part of the page shows."""
    box = part.locator(".curl").first
    box.locator("summary").click()
    return box.locator("pre", has_text="curl").text_content()


def overflow(page):
    return page.evaluate("document.documentElement.scrollWidth - innerWidth")
