"""The reason, act, observe loop, and the one place in which a tool is called."""
