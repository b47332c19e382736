"""Figures as Markdown tables, and against the targets."""

from collections.abc import Iterable, Sequence

Figures = dict[str, dict[str, dict[str, float]]]
"""By suite and contender: `seconds` and `tokens` a job."""

PEERS = ("create_agent", "deepagents", "waves")
_DELEGATING = ("deepagents", "waves")
# The suite, the peers whose best is the mark, and how many times as fast to be.
_SPEED_TARGETS = [
    ("short", ("create_agent",), 1.0),
    ("fan-out", PEERS, 1.15),
    ("workflow", PEERS, 1.2),
    ("research", PEERS, 1.3),
    ("wide", ("create_agent",), 2.2),
    ("wide", PEERS, 1.6),
    ("repair", ("waves",), 2.0),
]
_TOKEN_TARGETS = {"short": 1.3, "research": 0.7, "wide": 0.5}  # as a share of create_agent's


def markdown(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in [header, ["---"] * len(header), *rows])


def verdict(met: bool) -> str:
    return "met" if met else "**missed**"


def table(figures: Figures) -> str:
    rows = [
        [suite, *(f"{each['seconds']:.1f} s, {each['tokens'] / 1000:.1f}k" for each in row.values())]
        for suite, row in figures.items()
    ]
    return markdown(["seconds, tokens", *next(iter(figures.values()))], rows)


def targets(figures: Figures) -> str:
    def speed(suite: str, who: str, peers: Sequence[str], target: float) -> list[str]:
        seconds = {name: each["seconds"] for name, each in figures[suite].items()}
        best = min(peers, key=seconds.__getitem__)
        ratio = seconds[best] / seconds[who]
        return [suite, f"speed of {who} over {best}", f"{ratio:.2f}", f"≥ {target}", verdict(ratio >= target)]

    rows = [speed(suite, "ours", peers, least) for suite, peers, least in _SPEED_TARGETS if suite in figures]
    for suite, most in _TOKEN_TARGETS.items():
        if suite in figures:
            share = figures[suite]["ours"]["tokens"] / figures[suite]["create_agent"]["tokens"]
            rows.append(
                [suite, "tokens of ours over create_agent", f"{share:.2f}", f"≤ {most}", verdict(share <= most)]
            )
    rows += [speed(suite, "ours_unmarked", _DELEGATING, 1.0) for suite in figures]
    return markdown(["suite", "ratio", "measured", "target", ""], rows)
