"""Draw the README's picture: the demo's three faults, as leads."""

import textwrap

from matplotlib.figure import Figure

import fidjax
from benchmarks.common import ROOT, Figures, main, task
from fidjax import plots


def picture() -> Figures:
    one = task("faulty")
    audit = fidjax.audit(one.X, one.y, sensitive=one.sensitive)
    leads = audit.leads.query("check in ['recording', 'reliability']")[:3]
    figure = Figure((12, 4.6), layout="constrained")
    for (id, lead), ax in zip(leads.iterrows(), figure.subplots(1, 3), strict=True):
        plots.evidence(audit, id, ax)
        ax.set_title(textwrap.fill(lead["summary"], 41), loc="left", fontsize=10, pad=26)
    figure.savefig(ROOT / "docs" / "leads.png", dpi=90)
    return {"leads": " ".join(leads["summary"])}


if __name__ == "__main__":
    main("picture", {"picture": picture})
