"""A scripted run with every form of the plan language, in two rounds."""

import time

from planner_agent import create_planner_agent, read_only
from planner_agent.testing import ScriptedModel

FIRST = """\
ids = list_orders()
orders = [get_order(i) for i in ids]
late = [o for o in orders if o["days_late"] > 3]
ok = check(len(late) < 20, "few orders are late")
boss = alert(len(late)) if len(late) > 5 else None
pages = list_accounts(last["next"] if last else 0).until(not last["next"], every=0.01, at_most=5)
rate = get_rate().otherwise(0.1)
end"""
SECOND = """\
notes = [ask("Write an apology", o) for o in late]
paid = [refund(o["id"], o["total"] * rate, n) for o, n in zip(late, notes)]
told = [alert(o["id"]) for o in orders if o["days_late"] > 4]
answer = f"I refunded {sum(p['amount'] for p in paid)}, with {len(told)} alert."
"""
CHAINED = """\
shares = [get_share(i) for i in [1, 0, 2]]
orders = [get_order(s) for s in shares]
end"""


@read_only
def list_orders() -> list[int]:
    """The ids of all orders."""
    return list(range(6))


@read_only
def get_order(id: int) -> dict:
    """One order."""
    time.sleep(id / 100)
    return {"id": id, "total": id * 10, "days_late": id}


@read_only
def list_accounts(cursor: int) -> dict:
    """One page of accounts."""
    return {"next": cursor + 1 if cursor < 2 else None}


@read_only
def get_rate() -> float:
    """The share that is refunded."""
    raise ValueError("The rate service is down")


@read_only
def get_share(parts: int) -> int | dict:
    """Fails for no parts."""
    return 6 // parts if parts else {"error": "No parts"}


def alert(number: int) -> None:
    """Tells the boss."""


def refund(id: int, amount: float, note: str) -> dict:
    """Pays money back."""
    return {"amount": amount}


TOOLS = [list_orders, get_order, list_accounts, get_rate, get_share, alert, refund]


def shop(plan=FIRST, answer=(SECOND, "Done."), patches=(), **options):
    model = ScriptedModel(plan=plan, answer=list(answer), patches=list(patches))
    return create_planner_agent(model, TOOLS, **options)
