import pytest
from other_tools import chromium


@pytest.fixture(scope="module")
def browser():
    with chromium() as driver:
        yield driver
