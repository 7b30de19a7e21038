import pytest
from fastapi.testclient import TestClient

from bpmn_schedule.web import create_app
from tests.support.catalogue import READ_ONLY_TOKEN, TOKEN, bearer, make_busy


@pytest.fixture
def backend():
    """Tests of queries ask for all three databases."""
    return "sqlite"


@pytest.fixture
def app(scheduler, host):
    return create_app(scheduler, host=host, token=TOKEN, read_only_token=READ_ONLY_TOKEN)


@pytest.fixture
def client(app):
    with TestClient(app, headers=bearer()) as client:
        yield client


@pytest.fixture
def stranger(app):
    with TestClient(app, follow_redirects=False) as client:
        yield client


@pytest.fixture
def busy(scheduler, host, clock):
    return make_busy(scheduler, host, clock)
