"""Random small Python programs over a few deterministic tools. Each is well typed, and raises nothing."""

from dataclasses import dataclass, field, replace

NAMES = {"int": ["a", "b", "n"], "list": ["xs", "ys", "out"], "dict": ["d", "e"], "text": ["s"]}
COUNTERS = ["i", "j", "k", "item"]
RARELY = 0.04  # for what the language refuses


def num(n: int) -> int:
    """A number."""
    return (n * 7 + 3) % 5


def nums(n: int) -> list[int]:
    """Some numbers, or none."""
    return [[2, 0, 1], [1, 1], [], [3, 4, 0], [4]][n % 5][:]


def row(n: int) -> dict:
    """A record."""
    return {"id": n % 4, "parts": nums(n + 1)}


def table(n: int) -> dict:
    """Numbers by name."""
    return {f"k{each}": num(each) for each in nums(n)}


READS = [num, nums, row, table]


@dataclass
class Place:
    """Where in the program the next piece is written."""

    known: dict = field(default_factory=dict)
    """The type of each variable that is sure to have a value."""
    loops: tuple = ()
    """The variables of each loop around it, with the loop's number."""
    calls: bool = True
    order: str = ""
    """Effects with the same one, in the same pass, must keep their written order."""
    frozen: frozenset = frozenset()
    """Lists that a loop around it goes through, or may."""
    gathering: tuple = ()
    """Lists that it may add to, but not read."""

    def having(self, kind):
        return [name for name, each in self.known.items() if each == kind]


class Program:
    def __init__(self, rng):
        self.rng, self._count, top = rng, 0, Place()
        lines = []
        for _ in range(rng.randint(1, 5)):
            top.calls = rng.random() < 0.8
            lines += self.statement(top, rng.choice([2, 2, 3]))
        self.source = "\n".join([*lines, f"values = {{{', '.join(f'{name!r}: {name}' for name in top.known)}}}"])

    def number(self):
        self._count += 1
        return self._count

    def one_of(self, *makers):
        return self.rng.choice([maker for maker in makers if maker])()

    # Expressions.

    def value(self, kind, at, depth):
        return getattr(self, kind)(at, depth)

    def put(self, at, depth, order=""):
        passes = ", ".join(f"[{number}, {', '.join(names)}]" for number, names in at.loops)
        return f"put({self.int(at, depth)}, {self.number()}, {at.order or order!r}, [{passes}])"

    def int(self, at, depth):
        rng, less = self.rng, depth - 1
        if depth <= 0:
            return rng.choice([*at.having("int") * 3, str(rng.randint(0, 4))])
        return self.one_of(
            lambda: self.int(at, 0),
            lambda: f"({self.int(at, less)} {rng.choice('+-*')} {self.int(at, less)})",
            lambda: f"({self.int(at, less)} {rng.choice(['and', 'or'])} {self.int(at, less)})",
            lambda: f"({self.int(at, less)} if {self.test(at, less)} else {self.int(at, less)})",
            lambda: f"{rng.choice(['len', 'sum'])}({self.list(at, less)})",
            lambda: self.one_of(
                lambda: f"{self.dict(at, less)}.get({self.text(at, 0)}, 2)",
                lambda: f"sum({self.comprehension(at, less, self.int)})",
                lambda: f"len({{{self.comprehension(at, less, self.int)}}})",
                lambda: f"({(xs := self.list(at, 0))}[-1] if {xs} else 0)",
            ),
            at.calls and (lambda: f"num({self.int(at, less)})"),
            at.calls and (lambda: f"row(n={self.int(at, less)})['id']"),
            at.calls and (lambda: self.put(at, less)),
        )

    def test(self, at, depth):
        return self.one_of(
            lambda: f"{self.int(at, depth)} {self.rng.choice(['>', '<=', '!='])} {self.rng.randint(0, 2)}",
            lambda: f"{self.int(at, depth)} % 2",
            lambda: f"{self.rng.choice(['', 'not '])}{self.list(at, depth)}",
            depth > 0 and (lambda: f"({self.test(at, depth - 1)} {self.rng.choice(['and', 'or'])} {self.test(at, 1)})"),
        )

    def text(self, at, depth):
        return self.one_of(
            lambda: self.rng.choice([*at.having("text") * 3, '"k1"']),
            depth > 0 and (lambda: f'f"""k{{0 + {self.int(at, depth - 1)} + 0}}"""'.replace('"k1"', "'k1'")),
            lambda: f'("k" + str({self.int(at, depth - 1)}))',
        )

    def list(self, at, depth):
        rng, less = self.rng, depth - 1
        if depth <= 0:
            return rng.choice([*at.having("list") * 4, str(nums(rng.randint(0, 4)))])
        return self.one_of(
            lambda: self.list(at, 0),
            lambda: f"[{self.comprehension(at, depth, self.int)}]",
            lambda: f"[{self.comprehension(at, depth, self.int)}]",
            lambda: self.one_of(
                lambda: f"[{self.int(at, less)}, {self.int(at, less)}]",
                lambda: f"({self.list(at, less)} {rng.choice(['+', 'or', 'and'])} {self.list(at, less)})",
                lambda: f"({self.list(at, less)} if {self.test(at, less)} else {self.list(at, less)})",
                lambda: f"sorted({{{self.comprehension(at, depth, self.int)}}})",
                lambda: f"{self.list(at, less)}[1:]",
                lambda: f"list({self.dict(at, less)}.values())",
            ),
            at.calls and (lambda: rng.choice(["nums({})", "row({})['parts']"]).format(self.int(at, less))),
        )

    def dict(self, at, depth):
        if depth <= 0:
            return self.rng.choice([*at.having("dict") * 3, "{'k1': 3, 'k2': 0}"])

        def pair(inner, depth):
            return f"{self.text(inner, 0)}: {self.int(inner, depth)}"

        return self.one_of(
            lambda: f"{{{self.comprehension(at, depth, pair)}}}",
            lambda: f"{{{pair(at, depth - 1)}}}",
            at.calls and (lambda: f"table({self.int(at, depth - 1)})"),
        )

    def comprehension(self, at, depth, element):
        clauses = []
        for _ in range(self.rng.choice([1, 1, 1, 2]) if len(at.loops) < 2 else 1):
            clause, at = self.loop(at, depth - 1)
            clauses.append(clause)
            if self.rng.random() < 0.35:
                clauses.append(f"if {self.test(at, self.rng.randint(0, depth - 1) if depth else 0)}")
        return " ".join([element(at, self.rng.randint(min(depth, 1), depth)), *clauses])

    def loop(self, at, depth):
        """`for ... in ...`, and the place inside it."""
        rng, taken = self.rng, {name for _, names in at.loops for name in names}
        spare = [f"v{self.number()}", f"v{self.number()}"]
        x, y = rng.sample([name for name in COUNTERS if name not in taken] + spare, 2)
        if not at.loops and rng.random() < RARELY:
            x = "n"  # it hides or overwrites a variable
        depth = rng.randint(0, max(depth, 0))
        items, variables = self.one_of(
            *[lambda: (self.list(at, depth), {x: "int"})] * 5,
            lambda: (f"zip({self.list(at, depth)}, {self.list(at, depth)})", {x: "int", y: "int"}),
            lambda: (f"enumerate({self.list(at, depth)})", {x: "int", y: "int"}),
            lambda: self.one_of(
                lambda: (f"range({self.int(at, depth)} % 3)", {x: "int"}),
                lambda: (self.dict(at, depth), {y: "text"}),
                lambda: (f"{self.dict(at, depth)}.items()", {y: "text", x: "int"}),
            ),
        )
        frozen = at.frozen | {name for name in NAMES["list"] if name in items}
        inner = replace(at, known=at.known | variables, loops=(*at.loops, (self.number(), [*variables])), frozen=frozen)
        return f"for {', '.join(variables)} in {items}", inner

    # Statements.

    def statement(self, at, depth):
        lists = [name for name in [*at.having("list"), *at.gathering] if name not in at.frozen]
        if at.loops and at.calls and at.gathering and self.rng.random() > RARELY:
            lists = [name for name in lists if name in at.gathering or name not in NAMES["list"]]
        return self.one_of(
            *[lambda: self.assignment(at)] * (2 if at.order else 4),
            *[lists and (lambda: self.addition(self.rng.choice(lists), at))] * (3 if at.order else 1),
            *[at.calls and (lambda: [self.put(at, self.rng.randint(0, 1), "bare")])] * 2,
            depth > 0 and (lambda: self.branch(at, depth)),
            *[depth > 0 and (lambda: self.for_block(at, depth))] * (1 if at.order else 2),
        )

    def assignment(self, at):
        rng = self.rng
        kind = rng.choice(["int", "int", "int", "list", "list", "list", "dict", "text"])
        name = rng.choice(NAMES[kind])
        carries_over = (not at.calls and len(at.loops) == 1) or rng.random() < RARELY
        if at.loops and (
            name in at.frozen or name in at.gathering or not carries_over or any(name in names for _, names in at.loops)
        ):
            name = f"t{self.number()}"
        value = self.value(kind, at, rng.choice([1, 1, 2]))
        if kind == "list" and not value.startswith(("nums", "row", "sorted", "list")) and value[0] != "[":
            value = f"list({value})"  # a name stands for a value, so two are never one list that can change
        line = f"{name} = {value}"
        if kind == "int" and name in at.known and rng.random() < 0.3:
            line = f"{name} += {value}"
        elif kind == "int" and not at.loops and rng.random() < 0.15:
            other = rng.choice([each for each in NAMES["int"] if each != name])
            line = f"{name}, {other} = {value}, {self.int(at, 1)}"
            at.known[other] = "int"
        at.known[name] = kind
        return [line]

    def addition(self, name, at):
        bounded = replace(at, known={each: kind for each, kind in at.known.items() if each != name})
        return self.one_of(
            *[lambda: [f"{name}.append({self.int(at, self.rng.randint(0, 2))})"]] * 4,
            lambda: [f"{name}.extend({self.list(bounded, 1)})"],
            lambda: [f"{name} += [{self.int(at, 1)}]"],
        )

    def body(self, at, depth, may_continue):
        lines = [line for _ in range(self.rng.choice([1, 1, 2, 3])) for line in self.statement(at, depth - 1)]
        if may_continue and self.rng.random() < 0.25:
            lines.append("continue")
        return [f"    {line}" for line in lines]

    def branch(self, at, depth):
        rng, lines, sides = self.rng, [], []
        outside = replace(at, order=at.order or f"block {self.number()}")
        for word in ["if", *rng.choice([[], [], ["else"], ["else"], ["elif"], ["elif", "else"]])]:
            sides.append(replace(outside, known=dict(at.known)))
            lines.append("else:" if word == "else" else f"{word} {self.test(at, rng.randint(0, 1))}:")
            lines += self.body(sides[-1], depth, may_continue=bool(at.loops))
        if word == "else":
            at.known |= {name: kind for name, kind in sides[0].known.items() if all(name in s.known for s in sides)}
        return lines

    def for_block(self, at, depth):
        rng, lines = self.rng, []
        if rng.random() < 0.7:
            name = f"t{self.number()}" if at.loops else rng.choice(NAMES["list"])
            at.known[name] = "list"
            lines.append(f"{name} = []")
        hidden = {each: kind for each, kind in at.known.items() if not (lines and each == name)}
        head, inner = self.loop(replace(at, known=hidden), 1)
        inner.order, inner.calls = at.order or f"block {self.number()}", at.calls and rng.random() < 0.8
        if lines and inner.calls and rng.random() > RARELY:
            inner.gathering += (name,)
        else:
            inner.known = at.known | inner.known
        return [*lines, f"{head}:", *self.body(inner, depth, may_continue=False)]
