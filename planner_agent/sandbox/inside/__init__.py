"""Helpers that run inside the sandbox, where rewritten code calls them. They are sent as source and never imported.

So they keep to Monty's subset of Python, and since they become one module there, no two may have the same name.
"""
