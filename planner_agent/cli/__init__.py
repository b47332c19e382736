"""The `planner-agent` command. LangGraph and providers load inside each command, so `--help` is quick."""

import typer

from planner_agent.cli.commands import resume, run, runs, settle, show
from planner_agent.cli.evaluate import evaluate
from planner_agent.cli.output import reporting
from planner_agent.cli.worker import worker

app = typer.Typer(
    help="Plan a goal as a DAG of subtasks, run them in parallel, and answer.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (run, resume, settle, runs, show, worker):
    app.command()(reporting(command))
app.command("eval")(reporting(evaluate))
