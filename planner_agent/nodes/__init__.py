"""The graph's nodes and their state. They hold no prompts: those are in `roles`."""
