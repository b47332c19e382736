"""The `planner-agent` command. LangGraph and providers load inside each command, so `--help` is quick."""

import typer

from planner_agent.cli.commands import resume, run, runs, show
from planner_agent.cli.output import reporting

app = typer.Typer(
    help="Plan a goal as a DAG of subtasks, run them in parallel, and answer.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (run, resume, runs, show):
    app.command()(reporting(command))
