"""What a model is told of the tool that asks the user."""

ASK_USER = """\
Ask the user for what only they know, and get their reply. With options it is one of them, so code may branch on it. \
Without, it is free text: see it before any effect uses it."""
NO_OPTION = "Asked {question!r}, the user chose none of the options, and said: {reply}"
