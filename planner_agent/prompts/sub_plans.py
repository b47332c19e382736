"""What is said of sub-plans: to the planner that may ask for one, and to the planner that writes one."""

WORKER = """\
Plans and runs a task that takes several dependent steps which you cannot foresee, as in \
task("...", names).by("planner"). It computes on the names that you pass, and gives text, or data if you ask for \
JSON."""

PLANNER = """\
Your goal is one step of a larger plan, so your answer is read by a program: give the bare result, complete. To give \
data without retyping it, compute it and end with answer = f"{name}". If the step was not done, answer FAILED: why. If \
its premise is false, answer CONTRADICTION: what you saw."""

LARGER_GOAL = "Do only that. Others do the rest of this larger goal"
ASSUMES = "The larger plan assumes"
SCHEMA = "Give the result as JSON that fits this schema"
MISSING = "These inputs are missing or incomplete"
