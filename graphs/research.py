"""Research over a folder of documents, with checked citations. PLANNER_AGENT_DOCS names the folder."""

import os
from pathlib import Path

from pydantic import BaseModel

from graphs.model import example_model
from graphs.serving import on_demand
from planner_agent import Citation, create_planner_agent
from planner_agent.tools import search_documents


class Finding(BaseModel):
    claim: str
    citations: list[Citation]


class Report(BaseModel):
    answer: str
    findings: list[Finding]


def research_agent(model, folder):
    return create_planner_agent(
        model,
        [search_documents(folder)],
        system_prompt="Rely only on the documents. Split the question into parts that can be looked up apart.",
        response_format=Report,
    )


@on_demand
def graph():
    return research_agent(example_model(), os.environ.get("PLANNER_AGENT_DOCS", Path(__file__).parents[1] / "docs"))
