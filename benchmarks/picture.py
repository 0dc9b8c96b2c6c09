"""Draw the README's picture: the demo's three faults."""

import textwrap

import pandas as pd
from matplotlib.figure import Figure

import fidjax
from benchmarks.common import ROOT, Figures, main, task
from fidjax import plots


def picture() -> Figures:
    one = task("faulty")
    audit = fidjax.audit(one.X, one.y, sensitive=one.sensitive)
    summaries = pd.concat([audit.flaws["summary"], audit.leads["summary"]])[:3]
    figure = Figure((12, 4.6), layout="constrained")
    for (id, summary), ax in zip(summaries.items(), figure.subplots(1, 3), strict=True):
        plots.evidence(audit, id, ax)
        ax.set_title(textwrap.fill(summary.split(". ")[0] + ".", 41), loc="left", fontsize=10, pad=26)
    figure.savefig(ROOT / "docs" / "leads.png", dpi=90)
    return {"told": " ".join(summaries)}


if __name__ == "__main__":
    main("picture", {"picture": picture})
