"""How `create_agent` composes middleware. It is slow to import, so only `middleware/` does."""

from langchain.agents.factory import _chain_async_model_call_handlers as chain_async_model_hooks
from langchain.agents.factory import _chain_async_tool_call_wrappers as chain_async_tool_hooks
from langchain.agents.factory import _chain_model_call_handlers as chain_model_hooks
from langchain.agents.factory import _chain_tool_call_wrappers as chain_tool_hooks
from langchain.agents.factory import _get_can_jump_to as jumps_of
from langchain.agents.factory import _resolve_schemas as merge_schemas

__all__ = [
    "chain_async_model_hooks",
    "chain_async_tool_hooks",
    "chain_model_hooks",
    "chain_tool_hooks",
    "jumps_of",
    "merge_schemas",
]
