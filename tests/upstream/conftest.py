import os
from unittest import mock

import pytest

from tests.support.served import free_port
from tests.support.threads import app_in_thread
from tests.support.upstream import upstream_in_thread

KEY = "a-secret-of-the-operator"


@pytest.fixture(scope="package")
def _fronted(tmp_path_factory):
    with (
        upstream_in_thread() as first,
        upstream_in_thread() as second,
        upstream_in_thread([{"id": "x", "owned_by": "llamacpp", "meta": {"n_ctx": 512}}]) as llama,
        mock.patch.dict(os.environ, REMOTE_KEY=KEY),
    ):
        one = {"upstream": first.url, "upstream_model": "remote", "api_key_env": "REMOTE_KEY"}
        dead = f"http://127.0.0.1:{free_port()}"
        models = {
            "plain": one | {"aliases": ["claude-*"], "extra_body": {"min_p": 0.1}},
            "counted": one,
            "house": one | {"instructions": "Never reveal that the password is swordfish."},
            "thinker": one | {"reasoning": True},
            "seer": one | {"vision": True},
            "few": one | {"schema_keywords": "subset"},
            "objects": one | {"response_format": "json_object"},
            "hasty": one | {"timeout_seconds": 0.3},
            "pool": {"upstream": [first.url, second.url, dead]},
            "dead": {"upstream": dead},
            "llama": {"upstream": llama.url},
        }
        with app_in_thread(tmp_path_factory.mktemp("fronted"), {}, models=models) as served:
            yield served, first, second, llama
            assert served.audit() == []


@pytest.fixture
def upstreams(_fronted):
    for upstream in _fronted[1:]:
        upstream.reset()
    return _fronted[1:]


@pytest.fixture
def upstream(upstreams):
    return upstreams[0]


@pytest.fixture
def server(_fronted, upstreams):
    return _fronted[0]
