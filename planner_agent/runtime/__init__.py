"""A live run: its context, its effects, its budget, and the one way in which foreign code is called."""
