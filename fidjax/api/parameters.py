"""The arguments that the public calls share, each documented once."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import ParamSpec, TypeVar

from fidjax.errors import InputError, suggestion

P = ParamSpec("P")
T = TypeVar("T")

PARAMETERS = {
    "X": """table
        The features: a pandas, Polars, Arrow or Dask table, an array, a dict of columns, or the path of a CSV,
        Parquet or xlsx file. Tables are matched by position, and pandas indexes must agree.""",
    "y": """column name, or a value for each row, optional
        The target. It is needed to fit a model, for the score and the fairness metrics, and for LIN-FID.""",
    "sensitive": """column names, or table, optional
        The attributes that define subgroups: columns of `X`, or a table of their own. Without them, an audit has only
        its flaws and the model's score.""",
    "prediction": """column name, or a value for each row, optional
        The scores or decisions of a deployed model, where there is no model to give. They give the table of groups
        and the leads about errors. There are then no importances.""",
    "missing": """list or dict, optional
        Values that stand for a missing one: in all columns, or by column, as ``{"cholesterol": [0]}``.""",
    "known": """path or dict, optional
        The keys that a person has looked into, each with a comment: a TOML file, or ``{key: comment}``. Those items
        are set apart in every view, unless they have grown.""",
    "model": """estimator or function, optional
        A fitted model or pipeline, or a function of a batch of rows. An unfitted estimator is copied and fitted
        on the training rows. By default, gradient boosting is fitted, or a forest for a small table.""",
    "notion": """{"shap", "lime", "grad", "integrated", "linear"} or callable, default "shap"
        The notion of importance. "linear" is LIN-FID, which only `audit` takes. A function
        ``notion(model, X)`` or ``notion(model, X, y)`` is called on parts of the table. It returns a number for
        each row and column, or a DataFrame with columns of its own, such as pairs of features.""",
    "holdout": """float, column name or boolean mask, default 0.2
        The share of rows that is held out to confirm subgroups, or which rows those are.""",
    "seed": """int, default 0
        Seeds the split, the models and the searches.""",
    "weights": """column name, or a value for each row, optional
        Sample weights of 0 or more.""",
    "groups": """column name, or a value for each row, optional
        Who or what each row belongs to, such as a person with many visits. A group is held out whole, and counts
        as one in intervals, tests and minimum sizes. A named column is left out of the model. By default, a key that
        is found to repeat serves.""",
    "ignore": """list of column names, optional
        Columns to leave out of the model. They can still be sensitive.""",
    "categorical": """list of column names, optional
        Numeric columns that hold codes. A fitted model still gets them as they are. Such a target has classes.""",
    "importances": """table, optional
        Importances that are already computed, such as a file from `write_importances`.""",
    "background": """table, optional
        The rows that SHAP values are measured against, and that give LIME's bins and the baseline of integrated
        gradients. All of it is used. By default, the training rows serve.""",
    "output": """{"probability", "margin", "label", "value"}, optional
        The output to explain. By default, a booster's margin, or else the probability, or else the value.""",
    "target_class": """label, optional
        The class to explain. By default, the second of two in sorted order; with more, `audit` takes each against the
        rest, and the other calls need one named.""",
    "threshold": """float, optional
        The deployed cut-off: the model predicts the explained class where its probability, or else its value or
        margin, is at least this. It sets every metric, and what ``output="label"`` explains.""",
    "offset": """column name, or a value for each row, optional
        A term that is added to the model's margin, such as the logarithm of an exposure. It counts as a feature.""",
    "feature_groups": """dict, optional
        Sets of columns that are audited as one feature, as ``{"job": ["job_clerk", "job_nurse"]}``. A group's
        importance is the sum of its columns'. A one-hot block also has its level as its value.""",
    "samples": """int, optional
        The size of LIME's pool (32,768), the walks of permutation SHAP (100), or the steps of integrated
        gradients (128).""",
    "package": """bool, default False
        Run the shap or lime package itself, in place of our kernels.""",
    "fit_rows": """int, optional
        The table is sampled to about this many rows, whose training rows give the model, the background and the
        bins. By default 250,000, and fewer past 200 columns. All rows are explained and summed.""",
    "checks": """list of str or callable, optional
        The checks that give leads: any of "recording", "reliability", "outcome", "use", "proxy" and "direct". They
        run in that order. By default, all that the inputs allow; ``()`` for none. A function adds per-row
        statistics, as `scan` takes them. It gets those of `X`, `y`, `prediction`, `decision`, `sensitive` and
        `importances` that it names, and returns the statistics, or (statistics, information, nominal).""",
    "method": """{"best", "game", "threshold", "rule", "marginal"} or callable, default "best"
        How subgroups are sought: by the paper's game, as refined linear thresholds, as rules of up to three
        conditions, by one condition, or by the best of these. A function is a search of your own: see
        `SearchInput`. Its subgroups are confirmed, worded and saved like ours.""",
    "oracle": """scikit-learn estimator or callable, optional
        An oracle of your own, whose best answers become the subgroups: a regressor or weighted classifier, or a
        function ``oracle(profiles, mass)`` that makes an `engine.Oracle`, as `engine.least_squares` does. With
        ``method="game"`` it also plays the game, for the columns `solver`, `rounds` and `gap`.""",
    "measure": """{"both", "signed", "magnitude"}, default "both"
        Audit the importance, its absolute value, or both.""",
    "sizes": """"auto", "paper", or list of (low, high) shares, optional
        The bands that a subgroup's size must lie in. "auto" maximises the impact over sizes from 1% to 50%, and
        may stand in a list too. "paper" is the paper's five bands. By default, both.""",
    "part": """{"all", "use"}, default "all"
        With "use", audit only the part of the importance that the feature's own value does not explain.""",
    "link": """{"linear", "logit"}, default "linear"
        LIN-FID's regression: least squares, or logistic for a target of classes. Under the linear link, a group
        with another base rate has another slope too.""",
    "alpha": """float, default 0.05
        The chance of any false finding; and that of any false lead, over all checks together.""",
    "negligible": """float, default 0.01
        The least share of the model's total importance that a finding must have.""",
    "max_rules": """int, default 1,000,000
        The rules that are scored for each feature before a beam search takes over.""",
    "game": """engine.GameSettings, optional
        The game's constants, such as `engine.PAPER_GAME`.""",
    "linear": """engine.LinearSettings, optional
        LIN-FID's constants, such as `engine.PAPER_LINEAR`.""",
    "encoding": """str, optional
        That of a text file. By default, it is told from UTF-8, UTF-16, UTF-32 and Windows-1252.""",
    "chunk_rows": """int, optional
        The rows that are read at a time. It changes results only by rounding.""",
    "resume": """path, optional
        A folder that keeps the explained parts, so that the same call resumes an interrupted run.""",
    "client": """dask.distributed.Client, optional
        A cluster to work on.""",
    "device": """str, optional
        "cpu", "gpu", or one device, as "gpu:0". By default, all of JAX's local devices.""",
    "worker_device": """str, optional
        The same for a cluster's workers, such as "gpu" where this machine has none. By default, `device`.""",
    "memory": """int or str, optional
        The working memory on each device, in bytes or as "4GB". By default 1 GB, or a quarter of a GPU.""",
    "progress": """bool, default False
        Show progress bars on stderr.""",
}


def _entry(name: str, text: str) -> str:
    kind, *lines = (line.strip() for line in text.splitlines())
    return "\n    ".join([f"{name} : {kind}", *lines])


def public_call(**descriptions: str) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """Fill a docstring's {parameters} from the signature, and answer a mistyped keyword with the closest one.

    `own` documents what this call means by a name, where `PARAMETERS` does not.
    """

    def decorate(function: Callable[P, T]) -> Callable[P, T]:
        names: Mapping[str, inspect.Parameter] = inspect.signature(function).parameters

        @functools.wraps(function)
        def call(*arguments: P.args, **keywords: P.kwargs) -> T:
            for name in keywords:
                if name not in names:
                    raise InputError(f"Unknown option {name!r}. {suggestion(name, names)}")
            return function(*arguments, **keywords)

        entries = "\n".join(_entry(name, (PARAMETERS | descriptions)[name]) for name in names)
        call.__doc__ = (inspect.getdoc(function) or "").replace("{parameters}", entries)
        return call

    return decorate
