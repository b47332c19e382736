"""Sample tools that record their calls, and agents whose scripted models write the given lines."""

from planner_agent import create_planner_agent, read_only
from planner_agent.testing import ScriptedModel

GOAL = {"goal": "Run the office"}
PATIENCE = 10  # seconds, after which an event that never comes fails its test
ORDERS = {n: {"id": n, "total": 10 * n, "late": n % 2 == 1} for n in range(1, 6)}
FETCH = "orders = [get_order(i) for i in list_orders()]"


class Office:
    def __init__(self):
        self.refunds, self.mails, self.fetched = [], [], []
        self.replies = {}
        """What `refund` or `get_order` does in place of its work, by ("tool", id): a reply, or a function for one."""

        @read_only
        def list_orders() -> list[int]:
            """The ids."""
            return list(ORDERS)

        @read_only
        def get_order(id: int):
            """An order."""
            self.fetched.append(id)
            return self._instead("get_order", id) or ORDERS[id]

        @read_only
        def page(cursor: int = 0):
            """Two orders, and where the next begin."""
            return {"rows": list(ORDERS.values())[cursor : cursor + 2], "next": cursor + 2 if cursor < 3 else None}

        @read_only
        def echo(value):
            """Its argument."""
            return value

        def refund(id: int, amount: float = 1, bank: str = "A"):
            """Refund."""
            if bank == "A" and (reply := self._instead("refund", id)):
                return reply
            self.refunds.append((id, amount, bank))
            return {"refunded": amount}

        def mail(text):
            """Mail."""
            self.mails.append(text)
            return "sent"

        self.tools = [list_orders, get_order, page, echo, refund, mail]

    def _instead(self, tool, id):
        reply = self.replies.get((tool, id))
        return reply() if callable(reply) else reply

    @property
    def refunded(self):
        return sorted(id for id, _, _ in self.refunds)

    @property
    def roles(self):
        return [call.role for call in self.model.calls]

    def agent(self, plan, *, patches=(), answer="From the model.", subtasks=None, tools=(), **options):
        plans = [whole(each) for each in plan] if isinstance(plan, list) else whole(plan)
        self.model = ScriptedModel(
            plan=plans, patches=list(map(whole, patches)), answer=answer, subtasks=subtasks or {}
        )
        return create_planner_agent(self.model, [*self.tools, *tools], **options)


def whole(lines):
    return lines if "answer" in lines.splitlines()[-1] or lines.endswith("report") else f"{lines}\nend"


def outputs(result):
    return {id: each.output for id, each in result["results"].items()}
