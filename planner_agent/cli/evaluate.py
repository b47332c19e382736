"""`planner-agent eval`: strategies compared on a file of questions."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from planner_agent.cli.options import (
    TOOLS_PANEL,
    BaseUrlOption,
    DocsOption,
    ModelOption,
    ToolsOption,
    chat_model,
    load_tools,
)
from planner_agent.cli.output import say
from planner_agent.errors import SetupError


def evaluate(
    file: Annotated[
        Path, Argument(help="HotpotQA, FEVER, or CSV or JSON Lines with a question and an answer in each row.")
    ],
    strategy: Annotated[
        list[str] | None,
        Option(
            "--strategy",
            "-s",
            metavar="NAME",
            help="standard, cot, cot_sc, act, react, cot_sc_then_react, react_then_cot_sc or planner. "
            "Repeatable. The default is all.",
        ),
    ] = None,
    limit: Annotated[int | None, Option("--limit", "-n", min=1, help="Only the first so many questions.")] = None,
    out: Annotated[
        Path | None, Option(metavar="FILE.jsonl", help="Save each attempt here, and resume from it.")
    ] = None,
    concurrency: Annotated[int, Option(min=1, help="Attempts at once.")] = 8,
    samples: Annotated[int, Option(min=1, help="Samples in a CoT-SC vote.")] = 21,
    max_steps: Annotated[int | None, Option(min=1, help="ReAct's steps. The default is 7, or 5 on FEVER.")] = None,
    tool_mode: Annotated[str | None, Option(metavar="MODE", help="native, schema, json or text.")] = None,
    model: ModelOption = None,
    base_url: BaseUrlOption = None,
    docs: DocsOption = None,
    tools: ToolsOption = None,
    wikipedia: Annotated[
        str | None,
        Option(metavar="LANGUAGE", help="Search this Wikipedia, such as en or ko.", rich_help_panel=TOOLS_PANEL),
    ] = None,
    contact: Annotated[
        str | None, Option(metavar="EMAIL", help="Sent to Wikipedia, which requires it.", rich_help_panel=TOOLS_PANEL)
    ] = None,
) -> None:
    """Compare strategies on questions with known answers. By default they search the file's own evidence."""
    from planner_agent import evaluation
    from planner_agent.environments import wikipedia_tools
    from planner_agent.evaluation.lineups import NAMES

    if bool(wikipedia) != bool(contact):
        raise SetupError("--wikipedia and --contact go together: Wikimedia requires your email address or URL.")
    questions = evaluation.load_questions(file)
    kit = load_tools(docs, tools) if docs or tools else []
    kit += wikipedia_tools(contact, wikipedia) if wikipedia and contact else []
    settings: dict[str, Any] = {"samples": samples, "max_steps": max_steps, "tool_mode": tool_mode}
    graphs = evaluation.lineup(chat_model(model, base_url), questions, strategy or NAMES, tools=kit or None, **settings)
    report = evaluation.evaluate(questions, graphs, limit=limit, concurrency=concurrency, out=out)
    print(report)
    if crashed := [row for row in report.rows if row.crashed]:
        say(f"{len(crashed)} of {len(report.rows)} attempts broke off, and count as wrong. {crashed[0].note}", "red")
        raise Exit(1)
