"""Fit the default model, or a user's unfitted estimator, on a table of mixed columns."""

import re
import warnings
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Int
from sklearn import config_context, ensemble
from sklearn.base import BaseEstimator, TransformerMixin, clone, is_classifier
from sklearn.compose import ColumnTransformer
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, RobustScaler, StandardScaler
from sklearn.utils.validation import check_is_fitted

from fidjax.engine.estimators import weight_keyword
from fidjax.errors import InputError, blaming, listed
from fidjax.models.adapter import library_of
from fidjax.models.families.boosters import CLASS_NAMES, LIBRARIES
from fidjax.models.families.forests import HISTOGRAM
from fidjax.notices import note, step
from fidjax.tables.frames import (
    factorise,
    finite_numbers,
    is_duration,
    is_number,
    level_counts,
    numbers,
    plain_spelling,
)
from fidjax.tables.rows import Rows
from fidjax.tables.schema import Schema
from fidjax.tables.variants import usual_names
from fidjax.types import Estimator

FOREST_ROWS = 2000
"""Below this many training rows a forest predicts better than boosting."""
MAX_CLASSES = 100
MAX_LEVELS = 250
_MOST_DENSE_LEVELS = 64
_OFFSET_KEYWORDS = {"xgboost": "base_margin", "lightgbm": "init_score", "catboost": "baseline"}
_BY_COLUMN = re.compile(
    r"(^|__)(monoton\w+_(constraints?|cst)|interaction_(constraints|cst)|cat(egorical)?_features?|ignored_features"
    r"|feature_(weights|types|contri)|forcedsplits_filename)$"
)
"""Settings that name columns, or give something for each."""


class Recipe(NamedTuple):
    """What the default model may do. An importances file records it, so that its model comes out the same again."""

    sparse_levels: bool = True
    """Keep its one-hot columns as a sparse matrix."""
    centred: bool = True
    """Take the median off a column that lies far from 0."""
    merged: bool = True
    """Take levels that differ only in Unicode form, letter case or spaces for one."""


UsualNames = Mapping[int, Mapping[str, str]]
"""By a column's place, each level's name by its plain spelling."""


def _levels(column: pd.Series, names: Mapping[str, str] | None) -> tuple[Int[np.ndarray, "rows"], list[str]]:
    """As `factorise` gives them, but each under its usual name."""
    codes, found = factorise(column)
    return codes, [names.get(plain_spelling(level), level) for level in found] if names else list(found)


class PlainColumns(TransformerMixin, BaseEstimator):
    """Makes each column floats, or the names of its levels, whatever dtype a part was read with."""

    def __init__(self, text: tuple[int, ...] = (), names: UsualNames | None = None, fewest_values: int = 0) -> None:
        """A number that has fewer values than `fewest_values` becomes 0."""
        self.text, self.names, self.fewest_values = text, names, fewest_values

    def fit(self, X: pd.DataFrame, y: object = None) -> "PlainColumns":
        self.unused_ = np.flatnonzero(X.count().to_numpy() < self.fewest_values) if self.fewest_values else ()
        self.n_features_in_, self.feature_names_in_ = X.shape[1], np.array([str(name) for name in X], object)
        return self

    def transform(self, X: pd.DataFrame) -> pd.DataFrame:
        columns = {}
        for at, (name, column) in enumerate(X.items()):
            if at in self.text:
                codes, levels = _levels(column, (self.names or {}).get(at))
                columns[at] = pd.Series(np.array([*levels, "(missing)"], object)[codes], dtype=object)
            elif np.isinf(values := numbers(column, f"The column {name!r}")).any():
                raise InputError(f"The column {name!r} holds infinity. Mark those cells as missing.")
            else:
                columns[at] = pd.Series(np.zeros(len(X)) if at in self.unused_ else values)
        return pd.DataFrame(columns)


class LevelCodes(TransformerMixin, BaseEstimator):
    """Numbers the levels of these columns from 0, with one more code for any other. Every column keeps its place."""

    def __init__(self, text: tuple[int, ...] = (), names: UsualNames | None = None) -> None:
        self.text, self.names = text, names

    def fit(self, X: pd.DataFrame, y: object = None) -> "LevelCodes":
        self.n_features_in_, self.feature_names_in_ = X.shape[1], np.array([str(name) for name in X], object)
        self.levels_ = {at: sorted(set(_levels(X.iloc[:, at], (self.names or {}).get(at))[1])) for at in self.text}
        return self

    def transform(self, X: pd.DataFrame) -> pd.DataFrame:
        X = X.set_axis(self.feature_names_in_, axis=1).copy(deep=False)
        for at, known in self.levels_.items():
            codes, found = _levels(X.iloc[:, at], (self.names or {}).get(at))
            X.isetitem(at, np.append(pd.Index(known, object).get_indexer(found), -1)[codes] % (len(known) + 1))
        for name in X.select_dtypes("timedelta"):
            X[name] = numbers(X[name], name)
        return X


def needs_fitting(model: Estimator | None) -> bool:
    if isinstance(model, type):
        raise InputError(f"model is the class {model.__name__}. Give an instance of it.")
    if library_of(model, "catboost"):
        return not model.is_fitted()  # type: ignore[union-attr]
    try:
        if isinstance(model, BaseEstimator):
            check_is_fitted(model)
    except NotFittedError:
        return True
    return model is None


def is_classification(target: pd.Series, target_class: object) -> bool:
    return target_class is not None or not is_number(target) or target.nunique() <= 2


class ScaledNetwork(MLPRegressor):
    """Learns a standardised target, and predicts in the target's own unit."""

    def fit(self, X: np.ndarray, y: np.ndarray, sample_weight: np.ndarray | None = None) -> "ScaledNetwork":
        super().fit(X, (y - y.mean()) / y.std(), sample_weight)
        self.coefs_[-1] *= y.std()
        self.intercepts_[-1] = self.intercepts_[-1] * y.std() + y.mean()
        return self


def _default(y: pd.Series, text: int, width: int, classifier: bool, smooth: bool, seed: int) -> Estimator:
    if smooth:
        return (
            LogisticRegression(max_iter=1000)
            if classifier
            else ScaledNetwork(hidden_layer_sizes=(64,), random_state=seed)
        )
    if len(y) < FOREST_ROWS:
        forest = ensemble.RandomForestClassifier if classifier else ensemble.RandomForestRegressor
        return forest(300, random_state=seed)
    # Its validation split needs some rows of each class.
    stopping = not classifier or bool(y.value_counts().min() >= 20)
    marked = [at < text for at in range(width)] if text else None
    boosting = HISTOGRAM[not classifier]
    return boosting(
        max_iter=200 if stopping else 100, categorical_features=marked, early_stopping=stopping, random_state=seed
    )


def _is_blurred_in_float32(column: pd.Series) -> bool:
    """Whether it lies so far from 0 that a forest, which rounds to float32, would take different values for one."""
    values = pd.Series(finite_numbers(column))
    return (values - values.median()).astype(np.float32).nunique() > 1.01 * values.astype(np.float32).nunique()


def _encoded(
    estimator: Estimator,
    plain: PlainColumns,
    width: int,
    ordinal: bool,
    scaled: bool,
    sparse: bool = False,
    centred: Sequence[int] = (),
) -> Pipeline:
    text = list(plain.text)
    encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=sparse, max_categories=MAX_LEVELS)
    if ordinal:
        encoder = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=np.nan, max_categories=MAX_LEVELS)
    rest = make_pipeline(SimpleImputer(keep_empty_features=True), StandardScaler()) if scaled else "passthrough"
    pieces = [("text", encoder, text), ("numbers", rest, [at for at in range(width) if at not in (*text, *centred)])]
    if centred:
        pieces.append(("centred", RobustScaler(with_scaling=False), list(centred)))
    return make_pipeline(plain, ColumnTransformer(pieces, sparse_threshold=float(sparse)), estimator)


def _labelled(rows: Rows) -> Rows:
    rows = rows.where(rows.target.notna().to_numpy() & (rows.weights > 0))
    if rows.target.nunique() < 2:
        raise InputError("The target has fewer than two values in the training rows. Check the target column.")
    return rows.with_target(rows.target.dt.total_seconds() if is_duration(rows.target) else rows.target.infer_objects())


def _catboost_copy(model: Estimator) -> Estimator:
    """A copy that keeps the categories which the model learnt of only in fitting, and writes no logs to the disk."""
    categories = {"cat_features": model.get_cat_feature_indices()} if model.is_fitted() else {}
    copy = type(model)()
    copy.set_params(**{"allow_writing_files": False} | model.get_params() | categories)
    return copy


def unfitted_copy(model: Estimator) -> Estimator:
    """Of a parameter search, only its winner; and of a frozen estimator, what it holds."""
    if hasattr(model, "best_estimator_") or isinstance(model, FrozenEstimator):
        return unfitted_copy(getattr(model, "best_estimator_", model.estimator))
    if isinstance(model, Pipeline) and library_of(model[-1], "catboost"):
        *steps, (name, last) = model.steps
        return type(model)([*clone(steps, safe=False), (name, unfitted_copy(last))])
    with blaming("The model could not be copied", "Give an estimator that scikit-learn can clone."):
        return _catboost_copy(model) if library_of(model, "catboost") else clone(model)


def seeded_copy(model: Estimator, seed: int) -> Estimator:
    """Unfitted, and with this seed wherever it has none."""
    copy = unfitted_copy(model)
    unseeded = [name for name, value in copy.get_params().items() if name.endswith("random_state") and value is None]
    return copy.set_params(**dict.fromkeys(unseeded, seed)) if unseeded else copy


def _last(model: Estimator) -> tuple[str, Estimator]:
    """A pipeline's last step, and the prefix of its keywords."""
    if not isinstance(model, Pipeline):
        return "", model
    prefix, last = _last(model[-1])
    return f"{model.steps[-1][0]}__{prefix}", last


def _classes(y: pd.Series) -> pd.Series:
    if y.nunique() > MAX_CLASSES:
        raise InputError(f"The target has {y.nunique():,} classes; the limit is {MAX_CLASSES}. Is it the right column?")
    if pd.api.types.is_bool_dtype(y):
        return y.astype(bool)
    return y.astype(int) if is_number(y) and (y.astype(float) % 1 == 0).all() else y.astype(str).astype(object)


def _fit_keywords(model: Estimator, rows: Rows, offset: pd.Series | None) -> dict[str, np.ndarray]:
    (prefix, last), keywords = _last(model), {}
    samplers = [step for _, step in getattr(model, "steps", ()) if hasattr(step, "fit_resample")]
    if (rows.weights != 1).any() and not samplers and (keyword := weight_keyword(model)):
        keywords[keyword] = rows.weights / rows.weights.mean()
    elif (rows.weights != 1).any():
        note(f"{type([*samplers, last][0]).__name__} takes no weights, so the model was fitted without them.")
    if offset is not None:
        if (library := library_of(last, *LIBRARIES)) is None or samplers:
            raise InputError(
                f"{type(last).__name__} cannot be fitted with an offset. Give an XGBoost, LightGBM or CatBoost "
                "estimator, or a fitted model; or leave out offset, and its column is a feature like any other."
            )
        keywords[prefix + _OFFSET_KEYWORDS[library]] = numbers(offset.loc[rows.features.index], "The offset")
    return keywords


def fit_again(model: Estimator, rows: Rows, offset: pd.Series | None = None) -> Estimator:
    """A copy of `model`, fitted to these rows."""
    rows, model = _labelled(rows), unfitted_copy(model)
    y, last, names = rows.target, _last(model)[1], None
    if hasattr(model, "__sklearn_tags__") and is_classifier(model):
        y = _classes(y)
        if library_of(last, "xgboost"):  # it takes only the classes 0, 1, ...
            names, y = np.unique(y, return_inverse=True)
    keywords = _fit_keywords(model, rows, offset)
    with (
        step("Fitting the model"),
        config_context(enable_metadata_routing=False),  # it would refuse weights that no step has asked for
        blaming("The model could not be fitted", "Mend the table, or choose another model."),
    ):
        model.fit(rows.features, y, **keywords)
    if names is not None:
        setattr(last, CLASS_NAMES, names)
    return model


def _is_set_by_column(estimator: Estimator) -> bool:
    """Then one-hot columns would shift its settings to other columns."""
    given = [value for name, value in estimator.get_params().items() if _BY_COLUMN.search(name)]
    return any(value is not None and str(value) not in ("from_dtype", "auto") for value in given)


def _usual_names(X: pd.DataFrame, places: list[int]) -> UsualNames:
    counts = {at: level_counts(*factorise(X.iloc[:, at])).to_dict() for at in places}
    names = {at: usual_names(counts[at]) for at in places}
    if merged := [X.columns[at] for at in places if len(names[at]) < len(counts[at])]:
        note(
            f"To the model, spellings in {listed(merged)} that differ only in Unicode form, letter case or spaces "
            "are one level. Name a column as categorical to keep them apart."
        )
    return names


def fit_model(
    estimator: Estimator,
    rows: Rows,
    schema: Schema,
    target_class: object,
    smooth: bool,
    seed: int,
    offset: pd.Series | None = None,
    recipe: Recipe = Recipe(),  # noqa: B008 (it is a tuple)
) -> Estimator:
    """A fitted copy of `estimator` or, for None, the default: one with gradients if `smooth`."""
    rows = _labelled(rows)
    X = rows.features
    text = [at for at, name in enumerate(X.columns) if schema.needs_encoding(name)]
    is_plain = not text and not any(is_duration(column) for _, column in X.items())
    if estimator is not None and (is_plain or isinstance(getattr(estimator, "estimator", estimator), Pipeline)):
        return fit_again(estimator, rows, offset)
    names = _usual_names(X, [at for at in text if recipe.merged and X.columns[at] not in schema.codes])
    plain = PlainColumns(tuple(text), names)
    if estimator is not None and _is_set_by_column(estimator):
        note(f"The model has settings for its columns, so it gets {listed(X.columns[text])} as codes, not one-hot.")
        return fit_again(make_pipeline(LevelCodes(tuple(text), names), estimator), rows, offset)
    if crowded := [X.columns[at] for at in text if X.iloc[:, at].nunique() > MAX_LEVELS]:
        note(f"The model tells apart the {MAX_LEVELS - 1} commonest levels of {listed(crowded)}, and pools the rest.")
    if estimator is not None:
        return fit_again(_encoded(estimator, plain, X.shape[1], ordinal=False, scaled=False), rows, offset)
    final = _default(rows.target, len(text), X.shape[1], is_classification(rows.target, target_class), smooth, seed)
    is_sparse = smooth and recipe.sparse_levels and sum(X.iloc[:, at].nunique() for at in text) > _MOST_DENSE_LEVELS
    is_boosted, centred = isinstance(final, HISTOGRAM), []
    if is_boosted:
        # It fails on a column that is empty in the rows that it trains on, and could not split on so few anyway.
        plain.fewest_values = final.min_samples_leaf
    if recipe.centred and not (smooth or is_boosted):
        centred = [at for at in range(X.shape[1]) if at not in text and _is_blurred_in_float32(X.iloc[:, at])]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # the held-out score tells how well it did
        return fit_again(_encoded(final, plain, X.shape[1], is_boosted, smooth, is_sparse, centred), rows, offset)
