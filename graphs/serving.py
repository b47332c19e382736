"""How the example graphs are handed to LangGraph's server."""

import asyncio
from functools import cache


def on_demand(build):
    """A graph factory: importing starts no model, and the build runs once, off the server's event loop."""
    build = cache(build)

    async def factory():
        return await asyncio.to_thread(build)

    return factory
