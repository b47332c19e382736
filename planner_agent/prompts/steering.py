"""What models are told of a person's steers."""

SAYS_NOW = "The user now says"
FOLLOW_WITH = """\
That overrides the goal where they differ. What is still to finish goes ahead as written unless you replace or drop \
it, and a task that is under way has not heard this."""
ALREADY_FITS = "If the plan already fits, reply only: end"
STILL_TO_RUN = "Lines are still to run, so it is too early to answer. drop those that should not, or reply only: end"
SAID = "Said by the user since the goal, which it overrides"
SAID_EARLIER = "Said by the user during the last turn, which did not finish"
CHANGE = "Change the plan:"
