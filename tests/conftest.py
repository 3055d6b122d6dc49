import functools
import os
import signal
import subprocess

import pytest
from harness import FIXTURES, Target
from hypothesis import settings
from interpreters import FREE_THREADED, INTERPRETERS, ONE_OF_EACH

# A shell starts background jobs with SIGINT ignored, and the programs that get Ctrl-C here would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """A test of minutes that starts last would leave the other workers idle."""
    items.sort(key=lambda item: not item.get_closest_marker("long"))


@pytest.fixture(scope="session", params=INTERPRETERS.values(), ids=list(INTERPRETERS))
def python(request):
    """Each interpreter with a GIL in turn."""
    return request.param


@pytest.fixture(scope="session", params=FREE_THREADED.values(), ids=list(FREE_THREADED))
def free_python(request):
    """Each free-threaded interpreter in turn."""
    return request.param


@pytest.fixture(scope="session", params=(INTERPRETERS | FREE_THREADED).values(), ids=list(INTERPRETERS | FREE_THREADED))
def any_python(request):
    return request.param


@pytest.fixture(scope="session", params=ONE_OF_EACH.values(), ids=list(ONE_OF_EACH))
def each_release(request):
    return request.param


@pytest.fixture(params=["copy", "clone"])
def method(request):
    return request.param


@pytest.fixture
def start():
    """Starts a command and waits until it is ready. It is killed after the test."""
    targets = []

    def start(*command, **options):
        targets.append(Target(command, **options))
        return targets[-1]

    yield start
    for target in targets:
        target.stop()


@pytest.fixture(scope="session")
def extension(tmp_path_factory):
    """Builds fixtures/leaky.c for an interpreter, and returns an environment in which that can import it."""

    @functools.cache
    def build(python, *more_flags):
        folder = tmp_path_factory.mktemp("extension")
        headers = subprocess.check_output([python, "-c", "import sysconfig; print(sysconfig.get_path('include'))"])
        if not (os.path.exists(headers.strip() + b"/Python.h") or os.environ.get("LEAKHUNT_TEST_ALL")):
            pytest.skip(f"{python} has no C headers")
        flags = ["-shared", "-fPIC", "-O1", "-Wall", "-Werror", b"-I" + headers.strip()]
        subprocess.run(["cc", *flags, *more_flags, FIXTURES / "leaky.c", "-o", folder / "leaky.so"], check=True)
        return os.environ | {"PYTHONPATH": str(folder)}

    return build
