"""One Temporal server and two workers. The agent is imported late, since Temporal's client may be missing."""

import os
from contextlib import closing
from pathlib import Path

import pytest
from langgraph.checkpoint.memory import InMemorySaver

from tests.support import postgres as database
from tests.support.temporal_cluster import Workers, temporal_server


@pytest.fixture(scope="package")
def cluster(request, tmp_path_factory):
    from tests.support.temporal_agent import postgres_saver

    with temporal_server() as address, pytest.MonkeyPatch.context() as patch:
        patch.setenv("TEST_TEMPORAL", address)
        patch.setenv("TEST_FOLDER", str(tmp_path_factory.mktemp("notes")))
        if database.available():
            patch.setenv("TEST_POSTGRES", request.getfixturevalue("postgres"))
            with closing((saver := postgres_saver()).conn):
                saver.setup()
        with Workers("tests.support.temporal_agent:agent") as workers:
            yield workers


@pytest.fixture
def workers(cluster):
    for old in Path(os.environ["TEST_FOLDER"]).iterdir():
        old.unlink()
    cluster.keep(2)
    return cluster


@pytest.fixture(params=["unshared", "postgres"])
def saver(request, cluster):
    """The workers have Postgres either way; in the first case, the coordinator does not."""
    from tests.support.temporal_agent import postgres_saver

    if request.param == "unshared":
        yield InMemorySaver()
    else:
        request.getfixturevalue("postgres")
        with closing((saver := postgres_saver()).conn):
            yield saver


@pytest.fixture
def thread():
    return {"configurable": {"thread_id": os.urandom(8).hex()}}
