"""Who listens to a run's model calls, as told by the callback handlers that LangGraph adds for its streams."""

from collections.abc import Sequence
from uuid import uuid4

from langchain_core.callbacks import BaseCallbackHandler, BaseCallbackManager
from langchain_core.messages import BaseMessage
from langchain_core.runnables import RunnableConfig
from langgraph.pregel._messages import StreamMessagesHandler, StreamMessagesHandlerV2


def handlers(config: RunnableConfig) -> Sequence[BaseCallbackHandler]:
    callbacks = config.get("callbacks")
    if isinstance(callbacks, BaseCallbackManager):
        return callbacks.handlers
    return callbacks or ()


def wants_tokens(config: RunnableConfig) -> bool:
    return any(hasattr(handler, "tap_output_iter") for handler in handlers(config))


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
