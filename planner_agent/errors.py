"""The errors that users catch. Each message names the cause and, where there is one, the fix."""


class PlannerError(RuntimeError):
    """Base of every error that this package raises on purpose."""

    # LangGraph's server hides the message of any error but a few built-in kinds. ValueError is one of them too,
    # but pydantic would swallow that in a validator.


class SetupError(PlannerError):
    """A fault that no retry mends: a missing key or extra, an unknown model, options that conflict."""


class ThreadBusyError(PlannerError):
    """Another run is under way on the thread. This one has done nothing, and can be tried again."""


class NoRunError(PlannerError):
    """The thread has no run to steer: it has ended, or has not yet begun. Nothing has been changed."""


class PlanError(PlannerError):
    """A plan or a patch is invalid. `problems` holds one sentence for each fault."""

    def __init__(self, *problems: str) -> None:
        super().__init__(*problems)
        self.problems = problems

    def __str__(self) -> str:
        return "\n".join(self.problems)


class Contradiction(Exception):
    """Raised by a tool or a function worker to say that what it saw breaks a premise of the plan."""


class Vetoed(Exception):
    """A person rejected a call inside a nested agent, so the subtask that called the agent must stop too."""


def missing_extra(feature: str, extra: str) -> SetupError:
    return SetupError(f"{feature} needs the `{extra}` extra. In planner-agent's checkout: pip install '.[{extra}]'")
