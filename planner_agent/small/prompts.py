"""What each role is told when the model is small. It follows example turns far better than rules.

Every token counts, since such a model usually runs on a CPU.
"""

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage

RESULT_CHARS = 800
RESULTS_CHARS = 4 * RESULT_CHARS


def _turns(system: str, *examples: tuple[str, str]) -> list[BaseMessage]:
    shown = (message for asked, reply in examples for message in (HumanMessage(asked), AIMessage(reply)))
    return [SystemMessage(system), *shown]


PLANNER = _turns(
    "Plan the tool calls that reach the goal, one a line.",
    (
        """\
Tools:
stock(item: str): Units in stock.
order(item: str): Buy it.
hours(shop: str): Opening hours.

Goal: Order a desk if it is in stock. Also get the hours of Ikea.""",
        """\
step1 = stock(item="desk").assumes("The desk is in stock")
step2 = order(item="desk").after(step1)
step3 = hours(shop="Ikea")
end""",
    ),
    (
        """\
Tools:
lookup(query: str): Search a library.

Goal: Where did the author of Emma die?""",
        """\
step1 = lookup(query="Emma").then("Who is the author of Emma?")
step2 = lookup(query=f"{step1} died")
end""",
    ),
    (
        "Goal: Which is longer, the Nile or the Rhine?",
        """\
step1 = lookup(query="Nile length")
step2 = lookup(query="Rhine length")
end""",
    ),
)

REPLANNER = _turns(
    "A plan has met a problem. Say what must change, then rewrite that step.",
    (
        """\
Tools:
ticket(to: str, by: "train" | "bus"): Find a ticket.
hotel(city: str): Find a room.

Plan:
a = hotel(city="Lyon")
b = ticket(to="Lyon", by="train")

Problem: Rail strike today.""",
        """\
# A train does not suit a rail strike. A bus does.
b = ticket(to="Lyon", by="bus")
end""",
    ),
)

JUDGE = _turns(
    "Turn the claim into a question, and answer it from the fact.",
    ("Fact: Flight KE12 is cancelled.\nClaim: Flight on time", "Is the flight on time? No"),
    ("Fact: 12 rooms left, from $80.\nClaim: A room is free", "Is a room free? Yes"),
)
VERDICT = r'root ::= [^?\n]{1,200} "? " ("Yes" | "No")'

READER = _turns(
    "Answer from the text, in as few words as you can.",
    ("Text: Emma is an 1815 novel by Jane Austen.\nQuestion: Who wrote Emma?", "Jane Austen"),
)
ONE_LINE = r"root ::= [^\n]{1,300}"

RESPONDER = _turns("Answer briefly, from the results alone.")
