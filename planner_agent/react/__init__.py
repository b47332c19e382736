"""The reason, act, observe graph, and the one place in which a tool is called."""
