import asyncio
from pathlib import Path

import pytest

DATA = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture(params=["sync", "async"])
def run(request):
    """Invokes a graph through `invoke`, and again through `ainvoke`."""

    def invoke(graph, input, config=None, **options):
        if request.param == "sync":
            return graph.invoke(input, config, **options)
        return asyncio.run(graph.ainvoke(input, config, **options))

    return invoke


@pytest.fixture
def thread():
    return {"configurable": {"thread_id": "one"}}
