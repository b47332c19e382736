"""Draw the figures that `python -m benchmarks.peers --json` printed."""

import argparse
import json
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.peers.report import Figures

_COLOURS = {
    "ours": "#0b5cad",
    "ours_unmarked": "#7db4e6",
    "create_agent": "#e08a1e",
    "deepagents": "#6b6b6b",
    "waves": "#bdbdbd",
}


def draw(figures: Figures) -> Figure:
    figure = Figure(figsize=(9, 1.1 + len(figures)), layout="constrained")
    height = 1 / (len(_COLOURS) + 1)
    panels = [("seconds", 1, "Seconds a job"), ("tokens", 1000, "Thousands of tokens a job")]
    for axes, (measure, unit, title) in zip(figure.subplots(1, 2, sharey=True), panels, strict=True):
        for place, (name, colour) in enumerate(_COLOURS.items(), -(len(_COLOURS) // 2)):
            rows = [row + place * height for row in range(len(figures))]
            values = [suite[name][measure] / unit for suite in figures.values()]
            bars = axes.barh(rows, values, height, color=colour, label=name)
            axes.bar_label(bars, fmt="%.1f", padding=3, fontsize=8)
        axes.set(title=title, xticks=[], yticks=range(len(figures)), yticklabels=list(figures))
        axes.set_ylim(len(figures) - 0.5, -0.5)
        axes.margins(x=0.12)
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=5, frameon=False)
    figure.suptitle("Simulated model and tools; shorter is better", fontweight="bold")
    return figure


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks.peers.chart", description=__doc__)
    parser.add_argument("figures", type=Path, help="the JSON file")
    parser.add_argument("picture", type=Path, help="the .png or .svg file to write")
    args = parser.parse_args()
    draw(json.loads(args.figures.read_bytes())).savefig(args.picture, dpi=120)
