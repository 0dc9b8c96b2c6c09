"""Draw the README's picture: a finding on COMPAS."""

import textwrap

from matplotlib.figure import Figure

import fidjax
from benchmarks.common import ROOT, Figures, main, task
from fidjax import plots


def picture() -> Figures:
    one = task("compas-r")
    audit = fidjax.audit(one.X, one.y, sensitive=one.sensitive)
    id = audit.findings.query("feature == 'priors_count'").index[0]
    figure = Figure((11, 4), layout="constrained")
    for plot, ax in zip((plots.distribution, plots.dependence, plots.composition), figure.subplots(1, 3), strict=True):
        plot(audit, id, ax)
    figure.suptitle(textwrap.fill(audit.describe(id), 135), x=0.01, ha="left", fontsize=10)
    figure.savefig(ROOT / "docs" / "finding.png", dpi=90)
    return {"finding": audit.describe(id)}


if __name__ == "__main__":
    main("picture", {"picture": picture})
