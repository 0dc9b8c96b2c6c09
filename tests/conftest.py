import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.backends.backend_svg import FigureCanvasSVG

import fidjax
from fidjax.cli.main import main
from tests.helpers import ODD_NAMES

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["FIDJAX_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def seeded_estimators():
    np.random.seed(0)  # noqa: NPY002 (an estimator without a random_state draws from it)


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs a command line in a new folder, and returns its status, its output and its messages."""
    monkeypatch.chdir(tmp_path)
    # Rendering would be half of a small command's time. The report's tests and the manual's commands do render.
    monkeypatch.setattr(FigureCanvasSVG, "print_svg", lambda *_, **__: None)

    def call(words):
        monkeypatch.setattr(sys, "argv", ["fidjax", *words.split()])
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code or 0, *capsys.readouterr()

    return call


@pytest.fixture(scope="session")
def data():
    if not DATA.is_dir():
        pytest.skip("the paper's data sets are not beside the checkout")
    return DATA


@pytest.fixture(scope="session")
def planted():
    return fidjax.datasets.planted()


@pytest.fixture(scope="session")
def planted_audit(planted):
    return fidjax.audit(planted.X, planted.y, sensitive=["age", "sex", "race"])


@pytest.fixture(scope="session")
def faulty():
    return fidjax.datasets.faulty()


@pytest.fixture(scope="session")
def faulty_audit(faulty):
    options = {"method": "marginal", "sizes": "auto", "measure": "signed"}
    return fidjax.audit(faulty.X, faulty.y, sensitive=faulty.sensitive, **options)


@pytest.fixture(scope="session")
def held(planted):
    return np.arange(len(planted.X)) % 4 == 0


@pytest.fixture(scope="session")
def noisy(planted):
    """Importances: one higher in the planted group, one wider for women, and one of noise."""
    values = np.random.default_rng(0).normal(size=(len(planted.X), 3))
    values[:, 0] += 1.5 * planted.group
    values[:, 1] *= 1 + 2 * (planted.X["sex"] == "female")
    return pd.DataFrame(values, columns=["x1", "x2", "x3"])


@pytest.fixture(scope="session")
def loans(planted):
    """A classification task, in which income counts only for women."""
    rng = np.random.default_rng(1)
    X = planted.sensitive.assign(income=rng.normal(size=4000), debt=rng.normal(size=4000))
    logit = 3 * X["income"] * (X["sex"] == "female") - X["debt"] + (X["age"] - 50) / 7
    return X, pd.Series(np.where(logit + rng.logistic(size=4000) > 0, "yes", "no"), name="repaid")


@pytest.fixture(scope="session")
def odd(planted):
    X = planted.X.replace("hispanic", "</script><script>window.ran=1</script>$^$").rename(columns=ODD_NAMES)
    return fidjax.audit(X, planted.y, sensitive=[ODD_NAMES["age"], ODD_NAMES["race"]])


@pytest.fixture(scope="session")
def empty(planted, noisy):
    return fidjax.search(noisy[["x3"]], planted.sensitive)
