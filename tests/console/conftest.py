import pytest

from tests.console.browser import DESKTOP, PROGRAM, chromium
from tests.programs import needed


@pytest.fixture(scope="module")  # no longer, as Playwright keeps an event loop running in this thread
def browser():
    needed(PROGRAM, "`apt install chromium`")
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    """It fails its test if a script throws, breaks the page's policy, or asks anything of another origin."""
    with browser.new_context(viewport=DESKTOP, locale="en-GB") as context:
        page, faults, origins = context.new_page(), [], set()
        page.set_default_timeout(30_000)
        page.on("pageerror", lambda error: faults.append(error.stack))
        # Chromium also logs each refusal by the API as an error.
        page.on(
            "console", lambda log: log.type == "error" and "Failed to load" not in log.text and faults.append(log.text)
        )
        context.on("request", lambda request: origins.add(request.url.removeprefix("blob:").split("/")[2]))
        context.on(
            "response", lambda reply: "/console/" in reply.url and reply.status >= 400 and faults.append(reply.url)
        )
        yield page
        assert not faults
        assert origins == {page.url.split("/")[2]}
