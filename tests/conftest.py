import os

import pytest
from hypothesis import settings

from ferrule.server import observation
from tests.support import postgres
from tests.support.command import MEDIUM, serving
from tests.support.conformance import check_recorded
from tests.support.puppet import Puppet
from tests.support.scripted import ScriptedBackend
from tests.support.threads import app_in_thread, engine_in_thread
from tests.support.tiny import tiny_model

# The tests make databases of their own, and must never touch the one that this names.
os.environ.pop("FERRULE_DATABASE_URL", None)

# Servers in threads of this process would write their log over the report.
observation.LOG_FILE = os.open(os.devnull, os.O_WRONLY)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _every_reply_conforms():
    yield
    check_recorded()


CATALOGUE = {
    "plain": {"aliases": ["claude-*"]},
    "house": {"instructions": "You are Acme's assistant."},
    "org/priced": {"price": {"input": 0.5, "cached": 0.1, "output": 2.5}},
    "coder": {"billing": "calls"},
    "few": {"schema_keywords": "subset"},
    "objects": {"response_format": "json_object"},
    "prose": {"response_format": "none", "sampling": {"temperature": 0.3}},
}


PLANS = {"daily": {"tokens": 100, "calls": 2, "period": "day"}, "slow": {"requests_per_minute": 3}}


@pytest.fixture(scope="session")
def cluster():
    if not postgres.programs():
        pytest.skip("PostgreSQL's server programs are not installed")
    with postgres.cluster() as running:
        yield running


@pytest.fixture(scope="session", params=["sqlite", "postgres"])
def new_database(request, tmp_path_factory):
    """Makes an empty database of each kind in turn."""
    if request.param == "postgres":
        return request.getfixturevalue("cluster").database
    return lambda: tmp_path_factory.mktemp("sqlite")


@pytest.fixture(scope="session")
def _scripted(tmp_path_factory, new_database):
    backend = ScriptedBackend()
    backends = dict.fromkeys(CATALOGUE, backend)
    folder, config = tmp_path_factory.mktemp("scripted"), {"models": CATALOGUE, "plans": PLANS}
    with app_in_thread(folder, backends, new_database(), **config) as served:
        yield backend, served
        assert served.audit() == []


@pytest.fixture
def backend(_scripted):
    _scripted[0].reset()
    return _scripted[0]


@pytest.fixture
def server(_scripted, backend):
    """The server over the scripted `backend`."""
    return _scripted[1]


@pytest.fixture
def client(server):
    return server.customer()


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    path = tmp_path_factory.mktemp("tiny") / "tiny.gguf"
    return tiny_model(path, user_defined=["<tool_call>", "</tool_call>", "<think>", "</think>"])


@pytest.fixture(scope="session")
def _puppeteered(tmp_path_factory, tiny):
    puppet = Puppet(tiny)
    with engine_in_thread(tmp_path_factory.mktemp("puppet"), tiny, lambda _: puppet) as served:
        yield puppet, served


@pytest.fixture
def puppet(_puppeteered):
    _puppeteered[0].reset()
    return _puppeteered[0]


@pytest.fixture
def engine(_puppeteered, puppet):
    """A customer of the real engine over the `puppet`'s logits."""
    return _puppeteered[1].customer()


@pytest.fixture(scope="session")
def real_server(tmp_path_factory):
    upstream = os.environ.get("FERRULE_TEST_UPSTREAM")
    model = ("--upstream", upstream) if upstream else ("--model", MEDIUM)
    with serving(tmp_path_factory.mktemp("real"), *model, "--workers", 2) as served:
        yield served


@pytest.fixture
def real(real_server):
    """A customer of `ferrule serve` with a real model."""
    return real_server.customer()
