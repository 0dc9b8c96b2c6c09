"""Each plot draws the audit's own numbers, on the axes that it is given."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import fidjax
from fidjax import followup, plots
from fidjax.plots.style import labels

pytestmark = pytest.mark.filterwarnings("ignore:Glyph")


def drawn(plot, *arguments):
    ax = Figure().subplots()
    assert plot(*arguments, ax=ax) is ax
    ax.figure.draw_without_rendering()
    return ax


def assert_points(artist, x, y):
    points = artist.get_offsets() if hasattr(artist, "get_offsets") else artist.get_xydata()
    expected = np.column_stack([x, y]).astype(float)
    assert np.isfinite(expected).any()
    np.testing.assert_allclose(np.ma.filled(points, np.nan)[known := np.isfinite(expected).all(1)], expected[known])


@pytest.fixture(params=["planted_audit", "odd"])
def audit(request):
    return request.getfixturevalue(request.param)


def test_findings(audit):
    ax, table = drawn(plots.findings, audit), audit.findings
    assert_points(ax.lines[0], table["fid"], range(len(table)))
    np.testing.assert_allclose(np.array(ax.collections[0].get_segments())[:, :, 0], table[["ci_low", "ci_high"]])


def test_features(audit):
    bars = sorted(drawn(plots.features, audit).patches, key=lambda bar: bar.get_y())
    largest = audit.candidates["fid"].abs().groupby(audit.candidates["feature"]).max().sort_values(ascending=False)
    np.testing.assert_allclose([bar.get_width() for bar in bars], largest)
    marked = [bar.get_facecolor() == bars[0].get_facecolor() for bar in bars]
    assert marked == largest.index.isin(audit.findings["feature"]).tolist()


def test_sizes(audit):
    feature = audit.findings["feature"].iloc[0]
    table = audit.candidates[audit.candidates["feature"] == feature].dropna(subset="fid").sort_values("size")
    lines = {bars.get_label(): bars.lines[0] for bars in drawn(plots.sizes, audit, feature).containers}
    high = table.query("measure == 'magnitude' and direction > 0")
    assert len(lines) == 4
    assert_points(lines["magnitude, high"], high["size"], high["fid"])


@pytest.mark.parametrize("of", ["fid", "size"])
def test_generalisation(audit, of):
    everything, found = drawn(plots.generalisation, audit, of).collections
    for points, table in ((everything, audit.candidates), (found, audit.findings.sort_index())):
        assert_points(points, table[f"train_{of}"], table[of])


def test_marginal_and_convergence(planted_audit):
    table = followup.marginal(planted_audit)
    assert_points(
        drawn(plots.marginal, table).collections[0], *(table[c] * table["direction"] for c in ("marginal_fid", "fid"))
    )
    path = followup.convergence(planted_audit, planted_audit.candidates.query("band_low == 0.2").index[1])
    assert_points(drawn(plots.convergence, path).lines[0], path.index + 1, path["gap"])
    assert_points(drawn(plots.convergence, path, "size").lines[0], path.index + 1, path["size"])


def test_a_findings_pictures(audit):
    details = audit.details(top := audit.findings.index[0])
    for stairs, side in zip(drawn(plots.distribution, audit, top).patches, ("inside", "outside"), strict=True):
        np.testing.assert_allclose(stairs.get_data().values, details.distribution[side])
        np.testing.assert_allclose(stairs.get_data().edges[1:], details.distribution["high"])
    inside, outside = drawn(plots.dependence, audit, top).lines[:2]
    for line, side in ((inside, details.dependence.query("inside")), (outside, details.dependence.query("not inside"))):
        assert_points(line, side["value"], side["importance"])
    assert max(inside.get_ydata()) > 3 * max(outside.get_ydata())
    everyone, subgroup = (bars.datavalues for bars in drawn(plots.composition, audit, top).containers)
    shown = details.composition[details.composition["attribute"] != "sex"]
    np.testing.assert_allclose([everyone, subgroup], shown[["everyone", "subgroup"]].T)


def test_the_pictures_tables_are_those_of_the_rows(planted, noisy, held):
    audit = fidjax.search(noisy, planted.sensitive, features=planted.X, holdout=held, method="marginal")
    top = audit.findings.query("feature == 'x1'").index[0]
    inside, details = audit.members(top, planted.sensitive) > 0, audit.details(top)
    bins = pd.cut(noisy["x1"][held & inside], [-np.inf, *details.distribution["high"][:-1], np.inf])
    # Neighbouring bins with few rows share them evenly.
    shares, counts = details.distribution["inside"].to_numpy(), bins.value_counts(sort=False).to_numpy()
    runs = np.cumsum(~np.isclose(np.diff(shares, prepend=shares[0]), 0))
    assert runs.max() > 6
    np.testing.assert_allclose(np.bincount(runs, shares), np.bincount(runs, counts) / counts.sum())
    means = noisy["x1"][held & inside].groupby(planted.X["x1"]).mean()
    np.testing.assert_allclose(
        details.dependence.query("inside")[["value", "importance"]], means.rename("mean").reset_index()
    )


def test_what_is_empty_says_so(empty):
    id = empty.candidates.query("band_low == 0.2").index[1]
    for ax, reason in (
        (drawn(plots.findings, empty), "No findings"),
        (drawn(plots.dependence, empty, id), "not known"),
    ):
        assert not ax.has_data()
        assert reason in ax.texts[0].get_text()


def test_no_line_crosses_values_that_a_group_does_not_have():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"sex": rng.choice(["f", "m"], 8000), "hours": rng.uniform(0, 60, 8000)})
    X["hours"] = X["hours"].mask((X["sex"] == "f") & X["hours"].between(20, 40), X["hours"] - 20)
    importances = pd.DataFrame({"hours": (X["hours"] - 30) ** 2})
    audit = fidjax.search(importances, ["sex"], features=X, method="marginal", checks=())
    id = audit.findings.query("subgroup == 'sex = f'").index[0]
    women, men = (np.array(own.get_segments())[:, :, 0] for own in drawn(plots.dependence, audit, id).collections)
    assert [((own.min(1) < 30) & (own.max(1) > 30)).any() for own in (women, men)] == [False, True]
    assert len(women) > 5


@pytest.mark.parametrize("lines", [1, 2])
def test_long_names_that_differ_anywhere_get_different_labels(lines):
    rng, stem = np.random.default_rng(lines), "Occupation of the householder at the last interview, " * 2
    for _ in range(50):
        names = list({stem[:at] + word + stem[at:] for at in rng.integers(0, len(stem), 4) for word in ("A", "B")})
        shown = labels(names, 28, lines)
        assert len(set(shown)) == len(names)
        assert max(len(line) for label in shown for line in label.splitlines()) <= 32
    assert labels([stem + "nurse", stem + "clerk", "short"], 28, lines) == [
        f"{stem[: 5 if lines == 1 else 8]}…nurse",
        f"{stem[: 5 if lines == 1 else 8]}…clerk",
        "short",
    ]
