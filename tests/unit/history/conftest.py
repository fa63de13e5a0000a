import pytest

from preflight.history import store
from tests.fakes.pool import FakePool


@pytest.fixture
def path(tmp_path):
    return tmp_path / "new folder/history.db"


@pytest.fixture
def run(path):
    """Runs on the same host, whose devices keep their keys."""

    def once(script=None, cuda=2, **options):
        once.pool = FakePool(script, cuda=cuda)
        once.pool.name = once.name
        return once.pool.run(history=path, **options)

    once.name = FakePool().name
    return once


@pytest.fixture
def stored(path):
    def load():
        with store.opened(str(path)) as database:
            return store.load(database)

    return load
