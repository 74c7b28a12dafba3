import os
import shutil
import signal
from pathlib import Path

import pytest

CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="session")
def reference_data():
    """The folder of public data sets, which their licences keep out of this repository."""
    folder = os.environ.get("LIFTWISE_REFERENCE_DATA")
    if folder:
        return Path(folder).resolve()
    if os.environ.get("CI"):
        pytest.fail("LIFTWISE_REFERENCE_DATA must be set in CI")
    pytest.skip("set LIFTWISE_REFERENCE_DATA to the folder of public data sets")


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import expect, sync_playwright

    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("there is no chromium on PATH")
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=CHROMIUM_FLAGS)


def pytest_configure():
    """Under nohup or in the background, commands would inherit that signals are ignored."""
    for ending in (signal.SIGINT, signal.SIGHUP, signal.SIGQUIT):
        if signal.getsignal(ending) == signal.SIG_IGN:
            signal.signal(ending, signal.default_int_handler)
