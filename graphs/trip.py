"""A travel agent, served over HTTP on this machine only. Its bookings are pretended. Run: python -m graphs.trip"""

import asyncio

import uvicorn
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

from graphs.http_server import create_app
from graphs.model import example_model
from planner_agent import create_planner_agent, read_only


@read_only
def find_flight(city: str) -> str:
    """The cheapest flight to a city (sample data)."""
    return f"Flight 101 to {city}"


def book_flight(flight: str) -> str:
    """Book a flight."""
    return f"Pretended to book {flight}."


def book_hotel(city: str) -> str:
    """Book a hotel for one night."""
    return f"Pretended to book a hotel in {city}."


def trip_agent(model, checkpointer, tools=(find_flight, book_flight, book_hotel)):
    approvals = {name: {"allowed_decisions": ["approve", "reject"]} for name in ("book_flight", "book_hotel")}
    return create_planner_agent(model, tools, interrupt_on=approvals, checkpointer=checkpointer)


async def serve(model):
    async with AsyncSqliteSaver.from_conn_string("trips.db") as saver:
        await uvicorn.Server(uvicorn.Config(create_app(trip_agent(model, saver)), "127.0.0.1", 8000)).serve()


if __name__ == "__main__":
    asyncio.run(serve(example_model()))
