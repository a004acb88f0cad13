import os
import shutil
import signal
import tarfile

import cv2
import pytest
from hypothesis import settings
from playwright.sync_api import expect, sync_playwright

from drivewatch.bundle import load_bundle
from drivewatch.settings import load_settings
from support import PATIENCE_S, ROOT, Run, free_addresses, need, write_config

for name in ("CARLA_HOST", "CARLA_PORT", "DRIVEWATCH_CONFIG"):  # a test must never reach the user's own set-up
    os.environ.pop(name, None)

if "PYTEST_XDIST_WORKER" in os.environ:  # in one session, the other worker's training starves low-priority services
    os.setsid()

os.environ["OMP_NUM_THREADS"] = "1"  # two tests run at once, and torch's threads spin when they share cores
cv2.setNumThreads(1)
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job would pass on an ignored Ctrl-C

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


LONGEST_FILES = (
    "test_compose",
    "test_carla",
    "test_object_checker",
    "test_faults",
    "test_fit",
    "test_live",
    "test_guard",
)


def pytest_collection_modifyitems(items):
    """The longest files go first, so that both workers finish together."""
    items.sort(key=lambda item: item.path.stem not in LONGEST_FILES)


@pytest.fixture(scope="session")
def defaults():
    return load_settings()


@pytest.fixture(scope="session")
def shipped(defaults):
    return load_bundle(defaults.bundle_path)


@pytest.fixture(scope="session")
def format_1_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("format-1")
    with tarfile.open(ROOT / "tests" / "fixtures" / "format-1" / "bundle.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.fixture(scope="session")
def format_1(format_1_folder):
    return load_bundle(format_1_folder)


@pytest.fixture
def config(tmp_path):
    """A settings file whose ports no other test or program uses."""
    return write_config(tmp_path / "settings.toml", free_addresses())


@pytest.fixture
def start(tmp_path):
    """Starts a drivewatch command, and ends it and its children after the test."""
    runs = []

    def start(*arguments):
        runs.append(Run(arguments, tmp_path / f"output-{len(runs)}.txt"))
        return runs[-1]

    yield start
    for run in runs:
        run.end()


@pytest.fixture
def page():
    expect.set_options(timeout=1000 * PATIENCE_S)
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    need(chromium, "Chromium on the PATH")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium) as browser:
        page = browser.new_page(viewport={"width": 1400, "height": 900})
        page.errors, page.fetched = [], []
        page.on("pageerror", lambda error: page.errors.append(error))
        page.on("request", lambda request: page.fetched.append(request.url))
        yield page
        assert page.errors == []
