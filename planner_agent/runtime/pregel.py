"""What a config holds, under LangGraph's private names and our own. tests/test_langgraph_contract.py guards it."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import count
from typing import Any
from uuid import uuid4

from langchain_core.callbacks import BaseCallbackHandler, BaseCallbackManager
from langchain_core.messages import BaseMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langgraph._internal import _constants as keys
from langgraph._internal._scratchpad import PregelScratchpad
from langgraph.cache.base import BaseCache
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.prebuilt.tool_node import _get_all_injected_args as injected_args
from langgraph.pregel._messages import StreamMessagesHandler, StreamMessagesHandlerV2
from langgraph.runtime import DEFAULT_RUNTIME, Runtime
from langgraph.types import Interrupt, _interrupt_id

from planner_agent.runtime.codec import digest
from planner_agent.runtime.savers import underlying

__all__ = ["injected_args"]

# Our own entries in `configurable`. LangGraph saves none that begins with two underscores.
PARENT = "__planner_parent"
SESSION = "__planner_session"
AS_TOOL = "__planner_as_tool"
CACHE = "__planner_cache"
DURABILITY = keys.CONFIG_KEY_DURABILITY
_PER_CALL = ("checkpoint_", "__", "thread_id", "run_id", "langgraph_request_id", "x-")


def configurable(config: RunnableConfig) -> dict[str, Any]:
    return config.get("configurable", {})


def with_entries(config: RunnableConfig, entries: Mapping[str, Any]) -> RunnableConfig:
    return {**config, "configurable": {**configurable(config), **entries}}


def runtime(config: RunnableConfig) -> Runtime[Any]:
    return configurable(config).get(keys.CONFIG_KEY_RUNTIME, DEFAULT_RUNTIME)  # type: ignore[no-any-return]


def saver(config: RunnableConfig) -> BaseCheckpointSaver[Any] | None:
    found = underlying(configurable(config).get(keys.CONFIG_KEY_CHECKPOINTER))
    return found if isinstance(found, BaseCheckpointSaver) else None


def cache(config: RunnableConfig) -> BaseCache[Any] | None:
    return configurable(config).get(CACHE)


def identity(config: RunnableConfig) -> list[Any]:
    """All that may tell users apart besides the context: the signed-in user and the caller's own settings."""
    server = runtime(config).server_info
    own = sorted((name, value) for name, value in configurable(config).items() if not name.startswith(_PER_CALL))
    return [server.user.identity if server and server.user else None, own]


def handlers(config: RunnableConfig) -> Sequence[BaseCallbackHandler]:
    callbacks = config.get("callbacks")
    return callbacks.handlers if isinstance(callbacks, BaseCallbackManager) else callbacks or ()


def wants_tokens(config: RunnableConfig) -> bool:
    return any(hasattr(handler, "tap_output_iter") for handler in handlers(config))


def is_nested(config: RunnableConfig) -> bool:
    return keys.CONFIG_KEY_TASK_ID in configurable(config)


def has_audience(config: RunnableConfig) -> bool:
    """Whether anyone may be reading the answer as it is written."""
    session = configurable(config).get(SESSION)
    return (PARENT not in configurable(config) and (not session or session.heard)) or wants_tokens(config)


def takes_chunks(config: RunnableConfig) -> bool:
    """False under the newer message protocol, which takes whole messages from a node."""
    found = handlers(config)
    return bool(found) and not any(isinstance(handler, StreamMessagesHandlerV2) for handler in found)


def keep_out_of_stream(config: RunnableConfig, message: BaseMessage) -> None:
    """LangGraph streams every new message that a node returns, even the user's own."""
    message.id = message.id or str(uuid4())
    for handler in handlers(config):
        if isinstance(handler, StreamMessagesHandler):
            handler.seen.add(message.id)


@contextmanager
def as_current(config: RunnableConfig) -> Iterator[None]:
    token = var_child_runnable_config.set(config)
    try:
        yield
    finally:
        var_child_runnable_config.reset(token)


def new_run_id(config: RunnableConfig) -> str:
    """A node that runs again after a crash has the same namespace, and so finds the same journal."""
    namespace = configurable(config).get("checkpoint_ns", "")
    if saver(config):
        return digest(str(configurable(config).get("thread_id")), namespace)
    return digest(namespace.rpartition(keys.NS_SEP)[0]) if PARENT in configurable(config) else uuid4().hex


def given_answers(config: RunnableConfig, questions: Sequence[Interrupt]) -> dict[str, Any]:
    """What `Command(resume=...)` holds for these questions, by interrupt id."""
    conf = configurable(config)
    if by_id := conf.get(keys.CONFIG_KEY_RESUME_MAP):
        return {question.id: by_id[question.id] for question in questions if question.id in by_id}
    answer = conf[keys.CONFIG_KEY_SCRATCHPAD].get_null_resume(True) if len(questions) == 1 else None
    return {} if answer is None else {questions[0].id: answer}


def _namespace(config: RunnableConfig, name: str) -> str:
    # The node's namespace less its task id, which differs on each visit. The name comes before the colon too,
    # since a graph compiled with checkpointer=True drops what follows it.
    return f"{configurable(config).get('checkpoint_ns', '').rpartition(keys.NS_END)[0]}-{name[:16]}{keys.NS_END}{name}"


def subtask_config(config: RunnableConfig, subtask: str, key: str) -> RunnableConfig:
    """Makes a subtask's tokens stream as a subgraph's do: apart from the answer's, and named."""
    namespace = f"{_namespace(config, key)}{keys.NS_SEP}worker{keys.NS_END}{key}"
    metadata = {**config.get("metadata", {}), "subtask": subtask, "langgraph_checkpoint_ns": namespace}
    return {**config, "metadata": metadata}


def detached_config(
    saver: BaseCheckpointSaver[Any], thread: str, runtime: Runtime[Any], cache: BaseCache[Any] | None
) -> RunnableConfig:
    """As a node would be given, for a subtask that runs in another process than its graph."""
    conf = {
        "thread_id": thread,
        "checkpoint_ns": f"schedule{keys.NS_END}remote",
        keys.CONFIG_KEY_TASK_ID: "remote",  # a graph invoked under it is nested, and so raises its interrupts
        keys.CONFIG_KEY_CHECKPOINTER: saver,
        keys.CONFIG_KEY_RUNTIME: runtime,
        CACHE: cache,
    }
    return {"configurable": conf}


def foreign_config(
    config: RunnableConfig,
    name: str,
    answers: Sequence[Mapping[str, Any]],
    parent: object,
    handler: BaseCallbackHandler,
) -> RunnableConfig:
    """For code that we do not control, which may call `interrupt()` or invoke a graph.

    It gets a namespace named for the call, where a graph finds its own checkpoints again, and the `answers`
    to its own earlier pauses, and to no other's.
    """
    namespace = _namespace(config, name)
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
        keys.CONFIG_KEY_CHECKPOINTER: saver(config),
        keys.CONFIG_KEY_SCRATCHPAD: scratchpad,
        keys.CONFIG_KEY_RESUMING: True,
        keys.CONFIG_KEY_RESUME_MAP: answers[-1] if answers else None,
        keys.CONFIG_KEY_REPLAY_STATE: None,
        keys.CONFIG_KEY_SEND: lambda writes: None,
        SESSION: None,
        PARENT: parent,
    }
    conf.pop(DURABILITY, None)  # a graph compiled with checkpointer=False crashes on an inherited "sync"
    callbacks = config.get("callbacks")
    if isinstance(callbacks, BaseCallbackManager):
        callbacks = callbacks.copy()
        callbacks.add_handler(handler)
    else:
        callbacks = [*(callbacks or ()), handler]
    return {**config, "configurable": conf, "callbacks": callbacks}
