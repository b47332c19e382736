"""The one place in which a model is called: deadlines, retries, budgets, usage and the cache."""
