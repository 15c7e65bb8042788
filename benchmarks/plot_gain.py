"""Draws docs/gain_against_time.png from the tables in docs/performance.md and docs/evaluation.md."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1]))
from harness.environment import enter
from harness.host import ROOT

enter("matplotlib", load_host=False)

import re

from matplotlib.figure import Figure

page = (ROOT / "docs" / "performance.md").read_text(encoding="utf-8")
# The first time in a row is SD1.5's in fp32. Arms with no gradient take stock's time.
times = {(arm, steps): float(time) for arm, steps, time in re.findall(r"\| `(\w+)` \| (\d+) \|[^x\n]*?([\d.]+)x", page)}
GAIN_ROW = r"\| `?(paper|fast|higher-cfg|CFG 5|random nudges)`? \| [\d.]+ \| (\S+) \((\S+) to (\S+)\)"
pages = {"50": (ROOT / "docs" / "evaluation.md").read_text(encoding="utf-8"), "20": page}

figure = Figure((7, 4), layout="constrained")
axes = figure.subplots()
for steps, marker, beside in (("50", "o", -0.015), ("20", "s", 0.015)):
    rows = [(arm, float(gain), float(low), float(high)) for arm, gain, low, high in re.findall(GAIN_ROW, pages[steps])]
    places = [times.get((arm, steps), 1 + beside) for arm, *_ in rows]
    spans = [[gain - low for _, gain, low, _ in rows], [high - gain for _, gain, _, high in rows]]
    axes.errorbar(places, [row[1] for row in rows], spans, fmt=marker, capsize=3, label=f"{steps} steps")
    for place, (arm, gain, *_) in zip(places, rows, strict=True):
        if (arm, steps) in times or steps == "20":
            axes.annotate(arm, (place, gain), (7, 3 if steps == "20" else -20), textcoords="offset points")
axes.axhline(0, color="grey", linewidth=0.5)
axes.set(xlabel="Time against stock sampling (SD1.5, random weights, CPU)", ylabel="Gain on the demo model, points")
axes.set_xlim(0.9, 3.9)
axes.legend(loc="center right")
figure.savefig(ROOT / "docs" / "gain_against_time.png", dpi=110)
