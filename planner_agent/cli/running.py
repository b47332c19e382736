"""Carrying a kept run on until it ends or waits for someone who is not there."""

import json
import sys
from collections.abc import Sequence
from contextlib import ExitStack, closing
from typing import Any, TextIO

from langchain_core.runnables import RunnableConfig, RunnablePassthrough
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import Command, Interrupt, StateSnapshot

from planner_agent.agent import create_planner_agent
from planner_agent.cli import asking
from planner_agent.cli.doubts import Doubts
from planner_agent.cli.mcp import mcp_tools
from planner_agent.cli.options import chat_model, load_tools
from planner_agent.cli.output import Exit, console, say
from planner_agent.cli.plans import converted
from planner_agent.cli.store import UNFINISHED, KeptRun
from planner_agent.compiled import PlannerAgent
from planner_agent.concurrency.scope import Scope, drive
from planner_agent.events import Event, is_event
from planner_agent.plan import Plan
from planner_agent.rerunning import rerun
from planner_agent.storage.journal import Journal
from planner_agent.storage.savers import with_planner_types
from planner_agent.text import jsonable
from planner_agent.view import save_html, save_run
from planner_agent.view.reasoning import shown_steps
from planner_agent.view.terminal import progress
from planner_agent.view.text import printable

_REPORTED = ("goal", "status", "reason", "answer", "plan", "revisions", "results", "effects", "in_doubt", "usage")


def carry_on(kept: KeptRun, stdout: TextIO) -> Exit:
    settings = kept.settings
    with ExitStack() as servers:
        tools = load_tools(settings.docs, settings.tools)
        tools += [tool for server in settings.mcp for tool in servers.enter_context(mcp_tools(server))]
        saver = SqliteSaver(kept.db)
        agent = create_planner_agent(
            chat_model(settings.model, settings.base_url) if settings.model else None,
            tools,
            limits=settings.limits,
            review_plan=settings.review,
            interrupt_on=dict.fromkeys(settings.approve, True),
            checkpointer=saver,
        )
        return _Sitting(kept, agent, saver, stdout).run()


class _Sitting:
    """One process's share of a run."""

    def __init__(self, kept: KeptRun, agent: PlannerAgent, saver: SqliteSaver, stdout: TextIO) -> None:
        self._kept, self._agent, self._saver, self._stdout = kept, agent, saver, stdout
        self._config: RunnableConfig = {"configurable": {"thread_id": kept.id}}
        self._doubts = Doubts(kept, saver)
        # A model that fails midway starts its answer again, and a file or a pipe could not take that back.
        self._streams = stdout.isatty() and sys.stderr.isatty() and not kept.settings.as_json
        self._line, self._spoken = "", False

    def run(self) -> Exit:
        kept = self._kept
        say(f"run {kept.id} on {kept.settings.model or 'no model'}", "dim")
        try:
            state = self._agent.get_state(self._config)
            if state.next or not state.values:
                self._stream(None if state.values else self._input(), self._events())
            state = self._ask()
            if not state.interrupts and self._doubts.outdate(state.values):
                say("Going on with what has been settled.", "dim")
                # `rerun` cannot stream, so it is made to hand back the input that it would give the agent.
                self._stream(rerun(RunnablePassthrough(), state.values), past=())
                kept.set_state(UNFINISHED)
                state = self._ask()
        except BaseException:
            if kept.worth_keeping:
                say(f"\nStopped. To go on: {kept.command('resume')}")
            raise
        if state.interrupts:
            now = {
                "__interrupt__": state.interrupts,
                "events": self._events(),
                "in_doubt": self._doubts.left_in(state.values),
            }
            return self._report(state.values | now, state.interrupts)
        kept.set_state(state.values["status"])
        return self._report(state.values, ())

    def _input(self) -> dict[str, Any]:
        settings = self._kept.settings
        plan = Plan.model_validate_json(settings.plan) if settings.plan else None
        return {"goal": settings.goal, "plan": plan, "inputs": converted(settings.inputs, plan)}

    def _ask(self) -> StateSnapshot:
        """Put questions to the person until the run has ended or they give no answer."""
        while (state := self._agent.get_state(self._config)).interrupts:
            if not (answers := asking.ask(state.interrupts)):
                break
            self._stream(Command(resume=answers), self._events())
        return state

    def _events(self) -> list[Event]:
        """Those of an unfinished run. The journal has more of them than the graph's state."""
        saved = with_planner_types(self._saver).get(self._config)
        if not (turn := saved and saved["channel_values"].get("turn")):
            return []
        return drive(Journal.open(Scope(None), self._saver, self._kept.id, turn.journal_name)).events

    def _stream(self, input: Any, past: Sequence[Event]) -> None:
        events: Any = self._agent.stream(input, self._config, stream_mode="custom")
        with progress(console) as show, closing(events):
            for event in past:
                show(event, past=True)
            for event in events:
                if not is_event(event):
                    continue
                if event["type"] != "run_started":
                    self._kept.worth_keeping = True
                if self._streams:
                    self._speak(event)
                show(event)
        self._kept.worth_keeping = True

    def _speak(self, event: Event) -> None:
        """Line by line and through the console, since the live board erases anything else on its terminal."""
        if event["type"] == "answer_token":
            if event.get("restart"):
                self._line = ""
                say("The answer starts again.", "yellow")
            *lines, self._line = (self._line + event["text"]).split("\n")
            for line in lines:
                say(line)
        elif event["type"] == "run_ended" and not event.get("within"):
            say(self._line)
            self._line, self._spoken = "", True

    def _write(self, text: str) -> None:
        print(printable(text) if self._stdout.isatty() else text, end="", file=self._stdout, flush=True)

    def _report(self, result: dict[str, Any], questions: Sequence[Interrupt]) -> Exit:
        kept, settings = self._kept, self._kept.settings
        code = Exit.paused if questions else Exit[result["status"]]
        if settings.as_json:
            report = {"run": kept.id, **{key: result.get(key) for key in _REPORTED}}
            report |= {"status": code.name, "questions": [question.value for question in questions]}
            self._write(
                json.dumps(shown_steps(jsonable(report), settings.reasoning), ensure_ascii=False, indent=2) + "\n"
            )
        elif not (questions or self._spoken):
            self._write(f"{result['answer']}\n")
        for doubt in result.get("in_doubt", ()):
            self._doubts.warn_of(doubt)
        if questions:
            say(f"Paused. To answer, run this in a terminal: {kept.command('resume')}")
        for path, save in ((settings.save, save_run), (settings.html, save_html)):
            if path:
                say(f"Wrote {save(result, path, reasoning=settings.reasoning)}", "dim")
        return code
