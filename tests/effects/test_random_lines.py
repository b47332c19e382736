"""The stories of `test_random.py`, with plans that a scripted model writes in the whole language, round by round.

What a plan asks for is found by running its lines as Python. `EFFECT_CASES` sets the number of stories here too.
"""

import os
import re
from collections import Counter
from dataclasses import dataclass, field

import pytest

from planner_agent import Patch
from planner_agent.plan.calls import Signature, Vocabulary
from planner_agent.plan.wire import Reader
from tests.effects.test_random import TROUBLES, Story, by_call
from tests.effects.world import frozen

CASES, BATCH = int(os.environ.get("EFFECT_CASES", 40)), 10
IN_WORDS = "The model has answered."

# V is the line's name, and `do` an effect. L and M are earlier lists. Site "V then" waits for site "V".
LISTS = [
    "V = [x + 10 for x in L if x % 3]",
    'V = [fetch("V", x) for x in L]',
    'V = [fetch("V", x // 2) for x in L]',
    'V = [do("V", x + 1) for x in L]',
    'V = [do("V", x) for x in L if x % 2]',
    'V = [do("V", x + 100 * y) for x, y in zip(L, M)]',
    'V = [do("V then", do("V", x)) for x in L]',
    'V = [fetch("V", x).otherwise(x) for x in L]',
    'V = do("V", last + 1 if last else 1).until(last >= 3)',
    'V = []\nfor x in L:\n    do("V", x)\n    if x % 2:\n        continue\n    V.append(do("V then", x))',
]
OTHERS = [
    'V = do("V", sum(L) + 1)',
    'V = do("V", 1) if len(L) > 2 else do("V else", 2)',
    'V = do("V", len(L)).otherwise(do("V instead", len(L)))',
    'do("V", len(L))',
    'do("V", 7)',
    'for x in L:\n    do("V", x)\n    do("V then", x)',
    'if len(L) > 1:\n    do("V", 5)\n    do("V then", 5)\nelse:\n    V = do("V else", 5)',
    'V = check(fetch("V", 1) > 0, "it holds")',
    'check(len(L) < 9, "it holds")',
]
FALSE_CHECKS = ['V = check(fetch("V", 1) > 100, "it is false")', 'V = check(sum(L) < 0, "it is false")']


@dataclass
class Line:
    name: str
    text: str
    ids: list = field(default_factory=list)
    calls: Counter = field(default_factory=Counter)
    """Its effects, as the world logs them."""

    @property
    def sites(self):
        return re.findall(rf'"({self.name}[ a-z]*)"', self.text)

    @property
    def as_python(self):
        text = re.sub(r"(\w+\(\S+) last .*", r"[\1 n) for n in (1, 2, 3)]", self.text)
        return re.sub(r"\.otherwise\((x\)|.*)", "", text)


def random_lines(rng):
    lines, lists = [Line("v0", f'v0 = list(range(fetch("v0", {rng.choice([0, 2, 3, 3, 4])})))')], ["v0"]
    for name in (f"v{n}" for n in range(1, rng.randint(3, 7))):
        kind = rng.choices([LISTS, OTHERS, FALSE_CHECKS], [10, 8, 1])[0]
        words = {"V": name, "L": rng.choice(lists[-2:]), "M": rng.choice(lists)}
        words["do"] = rng.choice(["mark", "mark", "mark", "pay"])
        lines.append(Line(name, re.sub(r"\b(V|L|M|do)\b", lambda word, words=words: words[word[0]], rng.choice(kind))))
        lists += [name] if kind is LISTS else []
    return lines, lists


def work_out(lines):
    """Fill in each line's ids and calls. Gives the values of all names."""
    reader = Reader(Vocabulary({name: Signature(name, ["site", "value"]) for name in ("mark", "pay", "fetch")}))
    names = {"fetch": lambda site, value: value, "check": lambda holds, text: holds}
    for line in lines:
        line.ids = [subtask.id for subtask in reader.feed(f"{line.text}\nimport math\n")]  # which only closes it
        for tool in ("mark", "pay"):

            def effect(site, value, tool=tool, line=line):
                line.calls[site, tool, frozen({"site": site, "value": value})] += 1
                return value

            names[tool] = effect
        exec(line.as_python, names)
    return names


def as_first_choice(made):
    """A fallback counts as the call that it stands for."""
    return Counter((site.removesuffix(" instead"), tool, args.replace(" instead", "")) for site, tool, args in made)


class StoryInLines(Story):
    def play(self):
        rng = self.rng
        self.lines, lists = random_lines(rng)
        values = work_out(self.lines)
        cuts = sorted(rng.sample(range(1, len(self.lines)), rng.choice([0, 1, 1, 2])))
        self.rounds = [self.lines[start:stop] for start, stop in zip([0, *cuts], [*cuts, None], strict=True)]
        self.template = rng.choice(["end", "report", f'answer = f"Total {{sum({lists[-1]})}}"'])
        self.total = f"Total {sum(values[lists[-1]])}"
        self.began, self.approved, self.redone, self.mended = 0, Counter(), Counter(), set()
        sites = [site for line in self.lines for site in line.sites]
        for site in rng.sample(sites, min(rng.randint(0, 3), len(sites))):
            self.world.troubles[site] = [None] * rng.randint(0, 1) + [rng.choice(TROUBLES)]
        self.happenings += [*map(self.text_of, self.rounds), f"troubles {dict(self.world.troubles)}"]

        result = self.see_through(lambda agent: self.invoke(agent, {"goal": "Go"}), may_walk_away=False)
        for _ in range(rng.randint(0, 2)):
            result = self.rerun(result)

    def agent_in(self, process):
        return process.agent_for_lines(self.text_of(self.rounds[0]), self.patch, self.look)

    def text_of(self, lines):
        return "\n".join([*(line.text for line in lines), self.template if lines is self.rounds[-1] else "end"])

    def look(self, messages):
        said = "\n".join(message.text for message in messages if message.type == "ai")
        left = [lines for lines in self.rounds if not self.is_in(said, lines)]
        is_planner = self.is_in(said, self.rounds[0]) and "rerun" not in self.happenings
        may_go_on = is_planner and left and "Write no more lines" not in messages[-1].text
        return self.text_of(left[0]) if may_go_on else f"answer: {IN_WORDS}"

    def is_in(self, said, lines):
        return "\n".join(line.text for line in lines) in said

    def patch(self, messages):
        """Writes the lines that had problems again, as a model would: whole."""
        asked = next(message.text for message in reversed(messages) if "Problems" in message.text)
        troubled = set(re.findall(r"(?:failure|contradiction) in (\w+)", asked))
        written = []
        for line in self.lines:
            if any(id in line.ids or id.startswith(f"{line.name}__") for id in troubled) and self.rng.random() < 0.9:
                if "it is false" in line.text and f"contradiction in {line.name}" in asked and self.rng.random() < 0.6:
                    self.mended.add(line.name)
                written.append(
                    f'{line.name} = check(True, "mended")' if line.name in self.mended else self.reworded(line)
                )
        self.happenings.append(f"patch for {troubled}: {written}")
        return "\n".join([*written, "end"])

    def reworded(self, line):
        """The line, or another that asks for the same calls."""
        ways = [line.text]
        if fan_out := re.fullmatch(r'(\w+) = \[((?:mark|pay)\("\w+", [^()]*\)) (for .*)\]', line.text):
            name, call, loop = fan_out.groups()
            instead = call.replace(f'"{name}"', f'"{name} instead"')
            head, _, condition = loop.partition(" if ")
            ways += [
                f"{name} = [{call}.otherwise({instead}) {loop}]",
                f"{name} = list([{call} {loop}])",
                f"{name} = [{call} {head} if {condition or 'x'} or not x + 1{'' if condition else ' or True'}]",
                f"{name} = [{call.replace(', ', ', 0 + ')} {loop}]",
            ]
        return self.rng.choice(ways)

    def rerun(self, result):
        line = self.rng.choice(self.lines)
        redo = [subtask.id for subtask in result["plan"].subtasks if subtask.task.count(f'("{line.name}')]
        if self.rng.random() < 0.6 or not redo:
            return self.rerun_with(result, None)
        self.redone += line.calls
        self.happenings.append(f"redo {redo}")
        return self.rerun_with(result, Patch(redo=redo))

    def check_what_was_made(self):
        log = self.world.log
        asked = sum((line.calls for line in self.lines), self.redone)
        assert not as_first_choice(log) - asked, "an effect was made that nobody asked for"
        payments = by_call(call for call in log if call[1] == "pay")
        assert not payments - by_call(self.approved.elements()), "a payment was made without approval"
        for n, (site, tool, args) in enumerate(log):
            if site.endswith(" then"):
                assert (site[:-5], tool, args.replace(" then", "")) in log[:n], "a block did not keep its order"
        is_guarded, bare_above = False, Counter()
        for line in self.lines:
            made = [n for n, call in enumerate(log) if call[0] in line.sites]
            assert not (made and is_guarded), "an effect below a false check was made"
            is_guarded |= "it is false" in line.text and line.name not in self.mended
            if line.text.startswith(("mark(", "pay(")):
                assert not (made and bare_above - Counter(log[: made[0]])), "bare calls did not keep their order"
                bare_above += line.calls

    def check_result(self, result):
        self.check_ledger(result)
        if "Total" in result["answer"] and result["status"] == "done":
            assert result["answer"] == self.total, "the template lied"
            revisions = result["revisions"]
            assert not (revisions and revisions[-1].problems), "the template outlived a re-plan"
        if result["status"] == "done":
            planned = [line for line in self.lines if not result["results"].keys().isdisjoint(line.ids)]
            asked = sum((line.calls for line in planned), Counter())
            assert not asked - as_first_choice(self.world.log), "a call of the plan was never made"
        else:
            assert not result["answer"].startswith("Total"), "the template answered for a run that is not done"


@pytest.mark.parametrize("first", range(0, CASES, BATCH))
def test_the_world_is_as_the_lines_say(first):
    for seed in range(first, first + BATCH):
        StoryInLines(seed).tell()
