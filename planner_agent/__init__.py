"""A parallel planning agent for LangGraph."""

import lazy_loader

# The public names are listed in __init__.pyi and load on first use, so a plan needs no LangGraph.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
