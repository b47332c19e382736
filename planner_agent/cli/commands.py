"""`run`, `resume`, `settle`, `runs` and `show`."""

import sys
from contextlib import chdir, redirect_stdout
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlsplit

import typer
from pydantic import ValidationError
from typer import Argument, Option

from planner_agent.cli import store
from planner_agent.cli.options import TOOLS_PANEL, BaseUrlOption, DocsOption, ModelOption, ToolsOption, model_name
from planner_agent.cli.output import say
from planner_agent.cli.store import Reasoning
from planner_agent.errors import SetupError
from planner_agent.limits import Limits
from planner_agent.reading import decode

_DEFAULTS = Limits()


def _option(panel: str, help: str, *names: str, metavar: str | None = None) -> Any:
    return Option(*names, help=help, metavar=metavar, rich_help_panel=panel)


JsonOption = Annotated[bool, _option("Output", "Print the result as JSON.", "--json")]
HtmlOption = Annotated[Path | None, _option("Output", "Write the run as one offline page.", metavar="FILE")]
SaveOption = Annotated[Path | None, _option("Output", "Write the run for `show`.", metavar="RUN.json")]
ReasoningOption = Annotated[
    Reasoning | None, _option("Output", "How much of each thought the JSON and the files hold. Default: full.")
]
RunsOption = Annotated[Path, Option(envvar="PLANNER_AGENT_RUNS_DIR", metavar="DIR", help="Where runs are kept.")]


def run(
    context: typer.Context,
    goal: Annotated[
        str | None, Argument(metavar="[GOAL]", help='What to do. "-" reads it from standard input.')
    ] = None,
    plan: Annotated[Path | None, _option("Saved plan", "Run this plan: its text, or its JSON.", metavar="FILE")] = None,
    inputs: Annotated[
        list[str] | None, _option("Saved plan", "A named input. Repeatable.", "--input", metavar="NAME=VALUE")
    ] = None,
    model: ModelOption = None,
    base_url: BaseUrlOption = None,
    docs: DocsOption = None,
    tools: ToolsOption = None,
    mcp: Annotated[
        list[str] | None,
        _option(TOOLS_PANEL, "An MCP server's command, or an mcpServers JSON file. Repeatable.", metavar="SERVER"),
    ] = None,
    review: Annotated[bool, _option("Approval", "Ask before each plan and revision.", "--review")] = False,
    approve: Annotated[
        list[str] | None, _option("Approval", "Ask before each call of this tool. Repeatable.", metavar="TOOL")
    ] = None,
    json: JsonOption = False,
    html: HtmlOption = None,
    save: SaveOption = None,
    reasoning: ReasoningOption = None,
    max_parallel: Annotated[int, _option("Limits", "Subtasks at once.", metavar="N")] = _DEFAULTS.max_parallel,
    max_replans: Annotated[int, _option("Limits", "Re-plans after a problem.", metavar="N")] = _DEFAULTS.max_replans,
    max_model_calls: Annotated[int, _option("Limits", "Model calls.", metavar="N")] = _DEFAULTS.max_model_calls,
    max_tokens: Annotated[int | None, _option("Limits", "Tokens, read and written.", metavar="N")] = None,
    tool_timeout: Annotated[float, _option("Limits", "Time for one call.", metavar="SECONDS")] = _DEFAULTS.tool_timeout,
    run_timeout: Annotated[float, _option("Limits", "Time for the run.", metavar="SECONDS")] = _DEFAULTS.run_timeout,
    runs_dir: RunsOption = store.DEFAULT_FOLDER,
) -> None:
    """Plan a goal or take a saved plan, carry it out and print the answer.

    Exit codes: 0 done, 1 failed, 2 set-up fault, 3 partial, 4 paused, 130 Ctrl-C.
    """
    from planner_agent.cli import plans
    from planner_agent.plan.inputs import checked_inputs, filled_goal

    if goal is None and plan is None:
        raise SetupError("Give a goal, or --plan FILE.")
    if goal is not None:
        goal = decode(sys.stdin.buffer.read(), "The goal") if goal == "-" else _as_utf8(goal)
        if not goal.strip():
            raise SetupError("The goal is empty.")
    typed, saved = plans.typed_inputs(list(map(_as_utf8, inputs or ()))), plan and plans.plan_in(plan)
    if saved:
        goal_of_plan = filled_goal(saved, checked_inputs(saved, plans.converted(typed, saved)))
        goal = goal or goal_of_plan or f"Carry out the plan {saved.name or (plan and plan.name)}."
    # A model that only the environment names is not loaded for a plan that needs none.
    is_named = getattr(context.get_parameter_source("model"), "name", "") == "COMMANDLINE"
    has_model = is_named or not saved or plans.needs_model(saved)
    if base_url and urlsplit(base_url).password:
        raise SetupError("--base-url is kept with the run, so it must hold no password. Use OPENAI_API_KEY.")
    try:
        limits = Limits(
            max_parallel=max_parallel,
            max_replans=max_replans,
            max_model_calls=max_model_calls,
            max_tokens=max_tokens,
            tool_timeout=tool_timeout,
            run_timeout=run_timeout,
        )
    except ValidationError as error:
        first = error.errors()[0]
        raise SetupError(f"--{str(first['loc'][0]).replace('_', '-')}: {first['msg']}.") from None
    settings = store.Settings(
        goal=goal or "",
        plan=saved.model_dump_json() if saved else None,
        inputs=typed,
        directory=Path.cwd(),
        model=model_name(model, base_url) if has_model else None,
        base_url=base_url,
        docs=docs,
        tools=tools or [],
        mcp=mcp or [],
        review=review,
        approve=approve or [],
        limits=limits,
    )
    with store.create(runs_dir, _with_output(settings, json, html, save, reasoning)) as kept:
        _carry_on(kept)


def resume(
    run: Annotated[
        str | None, Argument(metavar="[RUN]", help="A run's id. Default: the latest unfinished run.")
    ] = None,
    json: JsonOption = False,
    html: HtmlOption = None,
    save: SaveOption = None,
    reasoning: ReasoningOption = None,
    runs_dir: RunsOption = store.DEFAULT_FOLDER,
) -> None:
    """Go on with a paused, stopped, killed or settled run, with the options that it was started with."""
    with store.reopen(runs_dir, run) as kept:
        kept.settings = _with_output(kept.settings, json, html, save, reasoning)
        _carry_on(kept)


def settle(
    run: Annotated[str, Argument(metavar="RUN", help="A run's id.")],
    call: Annotated[
        str | None, Argument(metavar="[CALL]", help="The id of a call in doubt. Without it, they are listed.")
    ] = None,
    made: Annotated[bool, Option("--made", help="The call took effect.")] = False,
    not_made: Annotated[bool, Option("--not-made", help="It did not, so `resume` makes it.")] = False,
    result: Annotated[str | None, Option(metavar="TEXT", help="With --made: what the tool would have replied.")] = None,
    runs_dir: RunsOption = store.DEFAULT_FOLDER,
) -> None:
    """Say whether a call in doubt took effect, so that `resume` can go on."""
    if call is None and (made or not_made or result is not None):
        raise SetupError("Name the call to settle. With only the run's id, `settle` lists its calls in doubt.")
    if call is not None and made == not_made:
        raise SetupError("Give either --made or --not-made.")
    if not_made and result is not None:
        raise SetupError("--result goes with --made: a call that was not made has no result.")

    from langgraph.checkpoint.sqlite import SqliteSaver

    from planner_agent.cli.doubts import Doubts

    with store.reopen(runs_dir, run) as kept:
        doubts = Doubts(kept, SqliteSaver(kept.db))
        if call is None:
            doubts.print_all()
        else:
            doubts.settle(call, made, result and _as_utf8(result))


def runs(runs_dir: RunsOption = store.DEFAULT_FOLDER) -> None:
    """List the runs that are kept, latest first."""
    from planner_agent.view.text import one_line

    for id, state, goal in store.listing(runs_dir):
        print(f"{id}  {state:<10}  {one_line(goal, 60)}")


def show(
    file: Annotated[Path, Argument(metavar="RUN.json", help="A file from --save or save_run().")],
    html: HtmlOption = None,
    reasoning: ReasoningOption = None,
) -> None:
    """Print a saved run's plan, rounds, re-plans and answer."""
    from planner_agent import view
    from planner_agent.view.text import printable

    result = view.load_run(file)
    print(view.show(result))
    if answer := result.get("answer"):
        print(f"\n{printable(answer)}")
    if html:
        say(f"Wrote {view.save_html(result, html, reasoning=reasoning or 'full')}")


def _as_utf8(text: str) -> str:
    """Bytes that the locale could not read are taken as UTF-8."""
    return text.encode(errors="surrogateescape").decode(errors="replace")


def _with_output(
    settings: store.Settings, json: bool, html: Path | None, save: Path | None, reasoning: Reasoning | None
) -> store.Settings:
    """A file that cannot be written is refused now, and not after the run has been paid for."""
    files = {name: path.absolute() for name, path in {"html": html, "save": save}.items() if path}
    for name, path in files.items():
        if path.is_dir() or not path.parent.is_dir():
            raise SetupError(f"--{name} needs a file's name in a folder that exists, not {path}.")
    kept = {"as_json": json or settings.as_json, "reasoning": reasoning or settings.reasoning}
    return settings.model_copy(update={**kept, **files})


def _carry_on(kept: store.KeptRun) -> None:
    from planner_agent.cli.running import carry_on

    if not kept.settings.directory.is_dir():
        raise SetupError(f"The run was started in {kept.settings.directory}, which no longer exists.")
    # What a tool prints must not mix with the result.
    stdout = sys.stdout
    with chdir(kept.settings.directory), redirect_stdout(sys.stderr):
        raise typer.Exit(carry_on(kept, stdout))
