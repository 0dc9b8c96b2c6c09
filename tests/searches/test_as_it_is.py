"""A user's own subgroup is tested as it is; and the game's menu."""

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import fidjax
from fidjax import followup, plots
from tests.helpers import noting, select

RNG, HELD = np.random.default_rng(0), np.arange(1500) >= 1100
PEOPLE = pd.DataFrame(RNG.normal(size=(1500, 3)), columns=list("uvw"))
OPTIONS = {"measure": "signed", "sizes": [(0.1, 0.5)], "holdout": HELD}


def ball(people):
    return 1.0 * ((np.asarray(people) ** 2).sum(1) < 1.2)


def soft(people):
    return np.exp(-(np.asarray(people) ** 2).sum(1) / 2)


VALUES = ball(PEOPLE) + RNG.normal(size=1500)


def always(subgroup):
    def mine(cells):
        return np.broadcast_to(subgroup(cells), (len(cells.columns), len(cells.bands), 2, len(cells.mass)))

    return mine


@pytest.mark.parametrize(
    ("subgroup", "how"),
    [
        (ball, {"method": always(lambda cells: ball(cells.attributes))}),
        (soft, {"method": always(lambda cells: soft(cells.attributes))}),
        (ball, {"oracle": lambda profiles, mass: lambda outside, inside: jnp.asarray(ball(profiles))}),
    ],
    ids=["hard", "soft", "oracle"],
)
def test_its_own_memberships_are_measured_and_only_its_wording_is_rough(subgroup, how, tmp_path):
    audit, members = fidjax.search({"x": VALUES}, PEOPLE, **how, **OPTIONS), subgroup(PEOPLE)
    id, finding = next(audit.findings.iterrows())
    np.testing.assert_allclose(audit.members(id, PEOPLE), members)
    assert finding["fid"] == pytest.approx(np.average(VALUES[HELD], weights=members[HELD]) - VALUES[HELD].mean())
    audit.save(tmp_path / "audit.fidjax")
    saved = fidjax.load(tmp_path / "audit.fidjax").members(id, PEOPLE)
    overlaps = [
        np.minimum(saved, members)[side].sum() / np.maximum(saved, members)[side].sum() for side in (HELD, ~HELD)
    ]
    assert finding["subgroup"].endswith(f"({int(100 * min(overlaps))}% overlap)")


@noting("judged by its wording")
def test_a_search_that_cannot_place_empty_cells_is_judged_by_its_wording():
    mine = always(lambda cells: ball(cells.attributes) * (cells.mass > 0))
    audit = fidjax.search({"x": VALUES}, PEOPLE, method=mine, **OPTIONS)
    assert any("judged by its wording" in note for note in audit.notes)
    assert audit.findings["size"].iloc[0] == pytest.approx(ball(PEOPLE).mean(), abs=0.06)


def test_the_menu_has_the_games_iterates_with_their_held_out_figures():
    people = pd.DataFrame({"age": RNG.integers(18, 70, 1500), "rank": RNG.integers(0, 5, 1500)})
    values = people["age"] / 20 + people["rank"] / 3 + RNG.normal(size=1500)
    audit = fidjax.search({"x": values}, people, method="game", **OPTIONS | {"sizes": [(0.1, 0.15)]})
    for id in audit.candidates.index:
        menu = followup.menu(audit, id)
        assert (menu["subgroup"].is_unique, menu["in_band"].any()) == (True, True)
        assert menu["rounds"].sum() <= audit.candidates.at[id, "rounds"]
        for _, iterate in menu.iterrows():
            inside = select(iterate["subgroup"], people)
            assert iterate["train_fid"] == pytest.approx(values[inside & ~HELD].mean() - values[~HELD].mean())
            if iterate["rows"] >= 10 and iterate["rows"] <= 390:
                assert iterate["fid"] == pytest.approx(values[inside & HELD].mean() - values[HELD].mean())
    drawn = plots.convergence(audit, id).lines[0].get_ydata()
    np.testing.assert_array_equal(drawn, followup.convergence(audit, id)["gap"])
    assert "<img" in audit._repr_html_()


def test_a_pair_is_drawn_against_its_product_and_any_other_column_as_a_distribution():
    X = PEOPLE.assign(age=RNG.integers(18, 80, 1500))

    def model(rows):
        return rows["u"] * rows["v"] * (rows["age"] > 60)

    def notion(model, rows):
        return pd.DataFrame({("u", "v"): model(rows), "own": model(rows) ** 2})

    audit = fidjax.audit(X, model(X), sensitive="age", model=model, notion=notion, method="marginal", sizes="auto")
    older = audit.findings.drop_duplicates("feature")
    pair, own = (older.index[older["feature"] == name][0] for name in ("u × v", "own"))
    curves = audit.details(pair).dependence
    slopes = curves.groupby("inside").apply(lambda side: (side["importance"] / side["value"].abs()).abs().median())
    assert sorted(slopes) == pytest.approx([0, 1], abs=0.15)
    assert (len(plots.dependence(audit, pair).lines) > 0, len(plots.dependence(audit, own).texts)) == (True, 0)
