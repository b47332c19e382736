"""Every private name of LangGraph and LangChain that the package uses.

A lint rule keeps such names in this folder, `tests/compat` checks what is assumed of each, and `pyproject.toml`
bounds the versions. After an upgrade, run those tests first.
"""
