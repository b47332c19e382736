"""What LangGraph keeps in a node's config, and configs that make other code run as a part of that node."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import count
from typing import Any

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langgraph._internal import _constants as keys
from langgraph._internal._scratchpad import PregelScratchpad
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.runtime import DEFAULT_RUNTIME, Runtime
from langgraph.types import Interrupt, PregelTask, _interrupt_id

# A namespace reads "node:task id|node:task id", so these two characters cannot be part of a name in it.
_NOT_IN_A_NAMESPACE = str.maketrans({keys.NS_SEP: "_", keys.NS_END: "_"})


def configurable(config: RunnableConfig) -> dict[str, Any]:
    return config.get("configurable", {})


def hidden_key(name: str) -> str:
    """For an entry of ours. The `checkpoints` and `debug` streams show every entry that lacks this prefix."""
    return f"__pregel_planner_{name}"


def with_entries(config: RunnableConfig, entries: Mapping[str, Any]) -> RunnableConfig:
    return {**config, "configurable": {**configurable(config), **entries}}


def runtime_of(config: RunnableConfig) -> Runtime[Any]:
    runtime: Runtime[Any] = configurable(config).get(keys.CONFIG_KEY_RUNTIME, DEFAULT_RUNTIME)
    return runtime


def with_runtime(config: RunnableConfig, runtime: Runtime[Any]) -> RunnableConfig:
    return with_entries(config, {keys.CONFIG_KEY_RUNTIME: runtime})


def checkpointer_of(config: RunnableConfig) -> object:
    return configurable(config).get(keys.CONFIG_KEY_CHECKPOINTER)


def is_nested(config: RunnableConfig) -> bool:
    """Whether a graph that is given this config runs inside another graph's node."""
    return keys.CONFIG_KEY_TASK_ID in configurable(config)


def namespace_of(config: RunnableConfig) -> str:
    """The node's namespace. It is the same when the node runs again after a crash, and differs on each visit."""
    return str(configurable(config).get("checkpoint_ns", ""))


def task_config(checkpoint: RunnableConfig, task: PregelTask) -> RunnableConfig:
    """The thread and the namespace that a task of this checkpoint runs under."""
    parts = [namespace_of(checkpoint), f"{task.name}{keys.NS_END}{task.id}"]
    return with_entries(checkpoint, {"checkpoint_ns": keys.NS_SEP.join(filter(None, parts))})


def graph_namespace(config: RunnableConfig) -> str:
    """The namespace of the graph that the node belongs to."""
    return namespace_of(config).rpartition(keys.NS_SEP)[0]


@contextmanager
def as_current(config: RunnableConfig | None) -> Iterator[None]:
    """Make this the config that `interrupt()`, `get_stream_writer()` and runnables find by themselves."""
    token = var_child_runnable_config.set(config)
    try:
        yield
    finally:
        var_child_runnable_config.reset(token)


def given_answers(config: RunnableConfig, questions: Sequence[Interrupt]) -> dict[str, Any]:
    """What `Command(resume=...)` holds for these questions, by interrupt id."""
    conf = configurable(config)
    if by_id := conf.get(keys.CONFIG_KEY_RESUME_MAP):
        return {question.id: by_id[question.id] for question in questions if question.id in by_id}
    if len(questions) != 1:
        return {}
    answer = conf[keys.CONFIG_KEY_SCRATCHPAD].get_null_resume(True)
    return {} if answer is None else {questions[0].id: answer}


def subgraph_config(config: RunnableConfig, name: str, id: str, entries: Mapping[str, Any]) -> RunnableConfig:
    """For a graph without checkpoints, which streams under the node's namespace as `name:id`.

    It is given only the settings that it needs, since LangGraph copies them several times in each step.
    """
    outer = configurable(config)
    conf = {key: outer[key] for key in (keys.CONFIG_KEY_STREAM, keys.CONFIG_KEY_RUNTIME) if key in outer}
    own_part = f"{name.translate(_NOT_IN_A_NAMESPACE)}{keys.NS_END}{id}"
    conf["checkpoint_ns"] = f"{namespace_of(config)}{keys.NS_SEP}{own_part}"
    conf[keys.CONFIG_KEY_TASK_ID] = id
    return {**config, "configurable": {**conf, **entries}}


def detached_config(saver: BaseCheckpointSaver[Any], thread: str, runtime: Runtime[Any]) -> RunnableConfig:
    """As the `schedule` node would be given, for a subtask that runs in another process than its graph."""
    conf = {
        "thread_id": thread,
        "checkpoint_ns": f"schedule{keys.NS_END}remote",
        keys.CONFIG_KEY_TASK_ID: "remote",  # a graph invoked under it is nested, and so raises its interrupts
        keys.CONFIG_KEY_CHECKPOINTER: saver,
        keys.CONFIG_KEY_RUNTIME: runtime,
    }
    return {"configurable": conf}


def isolated_config(
    config: RunnableConfig, name: str, answers: Sequence[Mapping[str, Any]], saver: BaseCheckpointSaver[Any] | None
) -> RunnableConfig:
    """For code that we do not control, which may call `interrupt()` or invoke a graph.

    It gets a namespace of this `name`, where a graph finds its own checkpoints again. It gets the `answers`
    to its own earlier pauses, and to no other's.
    """
    # The node's task id is left out, since it differs on each visit. The name comes before the colon too,
    # since a graph compiled with checkpointer=True drops what follows it.
    node = namespace_of(config).rpartition(keys.NS_END)[0]
    namespace = f"{node}-{name[:16]}{keys.NS_END}{name}"

    known = {id: answer for pause in answers for id, answer in pause.items()}
    resume: list[Any] = []
    while known and (id := _interrupt_id(namespace, len(resume))) in known:
        resume.append(known[id])
    scratchpad = PregelScratchpad(
        step=0,
        stop=1,
        call_counter=count().__next__,
        interrupt_counter=count().__next__,
        subgraph_counter=count().__next__,
        get_null_resume=lambda consume=False: None,  # type: ignore[misc]
        resume=resume,
    )
    conf = {
        **configurable(config),
        "checkpoint_ns": namespace,
        keys.CONFIG_KEY_CHECKPOINTER: saver,
        keys.CONFIG_KEY_SCRATCHPAD: scratchpad,
        keys.CONFIG_KEY_RESUMING: True,
        keys.CONFIG_KEY_RESUME_MAP: answers[-1] if answers else None,
        keys.CONFIG_KEY_REPLAY_STATE: None,
        keys.CONFIG_KEY_SEND: lambda writes: None,
    }
    # A graph compiled with checkpointer=False crashes on an inherited "sync".
    conf.pop(keys.CONFIG_KEY_DURABILITY, None)
    return {**config, "configurable": conf}


def graph_place(config: RunnableConfig) -> str:
    """The names of the nodes around the node's graph. Unlike its namespace, they are the same in every turn."""
    parts = graph_namespace(config).split(keys.NS_SEP)
    return keys.NS_SEP.join(part.partition(keys.NS_END)[0] for part in parts if not part.isdigit())


def outermost_step(config: RunnableConfig) -> str:
    """For a node of a nested graph, the checkpoint at which the outermost graph stands. Otherwise empty."""
    if not graph_namespace(config):
        return ""
    return str(configurable(config).get(keys.CONFIG_KEY_CHECKPOINT_MAP, {}).get("", ""))
