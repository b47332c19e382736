import asyncio
import os

import pytest
from hypothesis.internal.conjecture import providers

from tests.support.postgres import available, postgres_server

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # some tests import ONNX Runtime, which would report to Microsoft


@pytest.fixture(autouse=True, scope="session")
def same_examples_every_run():
    """Hypothesis also draws the constants of whichever modules have been imported so far, even with `derandomize`.

    It has no setting against that.
    """
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(providers, "_get_local_constants", providers.Constants)
        yield


@pytest.fixture(params=["sync", "async"])
def run(request):
    """Invokes a graph through `invoke`, and again through `ainvoke`."""

    def invoke(graph, input, config=None, **options):
        if request.param == "sync":
            return graph.invoke(input, config, **options)
        return asyncio.run(graph.ainvoke(input, config, **options))

    return invoke


@pytest.fixture(params=["sync", "async"])
def stream(request):
    """All the chunks of a graph, through `stream`, and again through `astream`."""

    async def read(chunks):
        return [chunk async for chunk in chunks]

    def stream(graph, *args, **options):
        if request.param == "sync":
            return list(graph.stream(*args, **options))
        return asyncio.run(read(graph.astream(*args, **options)))

    return stream


@pytest.fixture
def thread():
    return {"configurable": {"thread_id": "one"}}


@pytest.fixture(scope="session")
def postgres():
    """The URL of a real Postgres database, shared by all tests."""
    if not available():
        pytest.skip("Postgres is not installed")
    with postgres_server() as url:
        yield url
