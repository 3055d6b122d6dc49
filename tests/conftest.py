import pytest
from hypothesis import settings
from interpreters import INTERPRETERS

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", params=INTERPRETERS.values(), ids=list(INTERPRETERS))
def python(request):
    """Each interpreter in turn."""
    return request.param
