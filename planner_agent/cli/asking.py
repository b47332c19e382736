"""Putting a paused run's questions to the person at the terminal."""

import json
import os
import shlex
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from langgraph.types import Interrupt

from planner_agent.cli.output import console, say
from planner_agent.errors import PlannerError
from planner_agent.questions import is_proposal, is_question, is_review, question_text
from planner_agent.react.approval import WARNINGS
from planner_agent.reading import read_text
from planner_agent.text import as_text


def ask(questions: Sequence[Interrupt]) -> dict[str, Any]:
    """The answer to the first question, by its id, so that it is saved before the next is asked.

    Without a terminal, or after Ctrl-D, there is none.
    """
    if not (sys.stdin.isatty() and sys.stderr.isatty()):
        for question in questions:
            say(f"Waiting: {_summary(question.value)}")
        return {}
    try:
        return {questions[0].id: _answer(questions[0].value)}
    except EOFError:
        say("")
        return {}


def _describe(action: dict[str, Any], subtask: str | None) -> str:
    if is_proposal(action):
        whose = f"For {subtask}: " if subtask else ""
        return whose + str(action["description"]).removesuffix("\nend")
    # Every argument is shown whole: this is what the person approves.
    args = ", ".join(f"{name}={json.dumps(arg, ensure_ascii=False)}" for name, arg in action["args"].items())
    notes = [line for line in str(action.get("description")).splitlines() if line.startswith(WARNINGS)]
    return "\n".join([f"{subtask} wants to call {action['name']}({args})", *notes])


def _summary(value: Any) -> str:
    if is_question(value):
        return question_text(value)
    if not is_review(value):
        return as_text(value)
    return "\n".join(_describe(action, value.get("subtask")) for action in value["action_requests"])


def _answer(value: Any) -> Any:
    if is_review(value):
        pairs = zip(value["action_requests"], value["review_configs"], strict=True)
        return {"decisions": [_decide(a, c["allowed_decisions"], value.get("subtask")) for a, c in pairs]}
    if is_question(value):
        say(f"\n{question_text(value)}", "bold")
        return _value("Your answer", text=True)
    if isinstance(value, dict) and value.get("type") == "mcp_elicitation":
        return {"responses": {request["key"]: _fill_in(request) for request in value["requests"]}}
    say(f"\n{as_text(value)}", "bold")
    return _value("Your answer", text=False)


def _line(prompt: str) -> str:
    say(f"{prompt}: ", "cyan", end="")
    return input().strip()


def _choose(choices: Sequence[str]) -> str:
    """No choice is the default, so a stray Enter approves nothing."""
    while True:
        typed = _line(f"{', '.join(choices[:-1])} or {choices[-1]}" if choices[1:] else choices[0]).lower()
        if len(found := [choice for choice in choices if typed and choice.startswith(typed)]) == 1:
            return found[0]
        say("Type one of these, or its first letters. Ctrl-D leaves the run paused.", "dim")


def _value(prompt: str, text: bool, default: Any = ...) -> Any:
    """A line, read as JSON if it is JSON and text is not what is wanted."""
    while not (typed := _line(prompt)):
        if default is not ...:
            return default
    try:
        return typed if text else json.loads(typed)
    except ValueError:
        return typed


def _decide(action: dict[str, Any], allowed: Sequence[str], subtask: str | None) -> dict[str, Any]:
    while True:
        say(f"\n{_describe(action, subtask)}", "bold")
        match kind := _choose(allowed):
            case "approve":
                return {"type": kind}
            case "reject":
                hint = "What should change (nothing stops it)" if is_proposal(action) else "Why (optional)"
                return {"type": kind, "message": _line(hint)}
            case "respond":
                return {"type": kind, "message": _value("The result to give in its place", text=True)}
        args = _in_editor(action) if is_proposal(action) else _by_argument(action["args"])
        if args is not None:
            return {"type": kind, "edited_action": {"name": action["name"], "args": args}}


def _by_argument(args: dict[str, Any]) -> dict[str, Any]:
    return {name: _value(f"{name} [{as_text(old)}]", isinstance(old, str), old) for name, old in args.items()}


def _in_editor(action: dict[str, Any]) -> dict[str, Any] | None:
    """A question that an earlier version saved has no text, and is edited as JSON."""
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or ("notepad" if os.name == "nt" else "vi")
    text = action.get("text")
    with TemporaryDirectory() as folder:
        path = Path(folder, "plan.json" if text is None else "plan.py")
        path.write_text(json.dumps(action["args"], ensure_ascii=False, indent=2) if text is None else text, "utf-8")
        try:
            subprocess.run([*shlex.split(editor), path], stdout=console.file, check=True)
            return dict(json.loads(read_text(path))) if text is None else {"text": read_text(path)}
        except (OSError, subprocess.CalledProcessError, ValueError, TypeError, PlannerError) as error:
            say(f"The edit was not taken: {error}", "red")
            return None


def _fill_in(request: dict[str, Any]) -> dict[str, Any]:
    """An MCP server's form, or an address that it asks the person to visit."""
    say(f"\n{request['message']} {request.get('url', '')}", "bold")
    action = _choose(["accept", "decline", "cancel"])
    if action != "accept" or not (schema := request.get("requested_schema")):
        return {"action": action}
    content = {}
    for name, field in schema.get("properties", {}).items():
        prompt = f"{name} ({', '.join(map(str, field.get('enum', [field.get('type', 'text')])))})"
        default = ... if name in schema.get("required", ()) else None
        content[name] = _value(prompt, field.get("type") == "string", default)
    return {"action": action, "content": {name: value for name, value in content.items() if value is not None}}
