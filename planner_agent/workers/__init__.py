"""Who runs a subtask, and where: the registry of workers, and the executor."""
