"""Open a user's model: find its family and its columns, and make sure that it predicts for us as it does for them."""

import warnings
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from jaxtyping import Float, Int, Shaped
from sklearn.pipeline import Pipeline

from fidjax.errors import InputError, listed, suggestion
from fidjax.models import families
from fidjax.models.adapter import Adapter, Inputs, Selection, has_own, library_of
from fidjax.models.deployment import Deployment
from fidjax.models.families.estimators import EstimatorAdapter
from fidjax.models.families.mitigators import RandomisedClassifier
from fidjax.models.families.networks import adapt_callable
from fidjax.models.feeds import Feed, feeds_for, own_feed
from fidjax.models.levels import levels_of
from fidjax.models.model import Batch, Model
from fidjax.models.spellings import gaps_as_none, retyped, spelling_of
from fidjax.notices import note
from fidjax.tables.frames import label
from fidjax.types import Estimator, Name

_COMPARED_ROWS = 512


def spread_rows(table: pd.DataFrame, most: int) -> pd.DataFrame:
    """At most this many, from all over the table."""
    return table.iloc[:: -(-len(table) // most)]


def _unwrapped(model: Estimator) -> tuple[list[Estimator], Estimator]:
    """The transformers of a pipeline or a parameter search, and the estimator at its end."""
    if any(has_own(model, method, "sklearn", "imblearn", "fairlearn") for method in ("predict", "predict_proba")):
        return [], model
    if hasattr(model, "best_estimator_") or type(model).__name__ == "FrozenEstimator":
        return _unwrapped(getattr(model, "best_estimator_", model.estimator))
    if library_of(model, "fairlearn") and hasattr(model, "best_idx_"):
        return _unwrapped(model.predictors_[model.best_idx_])
    if not isinstance(model, Pipeline):
        return [], model
    steps, final = _unwrapped(model[-1])
    # Samplers, as in imbalanced-learn, act only while fitting.
    return [step for _, step in model.steps[:-1] if hasattr(step, "transform")] + steps, final


def _adapter_of(final: Estimator) -> Adapter | None:
    return next(filter(None, (adapt(final) for adapt in families.FAMILIES)), None)


def recorded_inputs(raw: Estimator) -> Inputs:
    """Of a fitted model."""
    steps, final = _unwrapped(raw)
    adapter = None if steps else _adapter_of(final)
    return adapter.inputs if adapter else Inputs.of([*steps, final][0])


def outputs_of(raw: Estimator) -> tuple[str, ...]:
    """Of a fitted model or a function."""
    adapter = _adapter_of(_unwrapped(raw)[1])
    return adapter.outputs if adapter else ("value",)


def classes_of(raw: Estimator, table: pd.DataFrame) -> Sequence[object] | None:
    """Of a fitted model. A function must be called to tell, on the table's first rows."""
    if adapter := _adapter_of(_unwrapped(raw)[1]):
        return adapter.classes
    return adapt_callable(raw, table.iloc[:5]).classes if callable(raw) else None


def class_number(classes: Sequence[object], wanted: object) -> int:
    names = [label(one) for one in classes]
    if wanted is None and len(classes) != 2:
        raise InputError(
            f"There are {len(classes)} classes: {listed(classes)}. Choose one with target_class (--class)."
        )
    if wanted is not None and label(wanted) not in names:
        raise InputError(f"There is no class {wanted!r}. {suggestion(wanted, names)}")
    return 1 if wanted is None else names.index(label(wanted))


def by_recorded_name(columns: Sequence[Name]) -> dict[str, Name]:
    """LightGBM writes a space as an underscore."""
    return {str(name).replace(" ", "_"): name for name in columns} | {str(name): name for name in columns}


def _columns(recorded: Inputs, columns: list[Name], offset: Name | None) -> list[Name]:
    """The table's columns in the order of fitting."""
    if recorded.names is None:
        columns = columns if recorded.width == len(columns) else [name for name in columns if name != offset]
        if recorded.width not in (None, len(columns)):
            raise InputError(
                f"The model takes {recorded.width} columns, but the table has {len(columns)}. Leave out the others."
            )
        return columns
    known = by_recorded_name(columns)
    for name in recorded.names:
        if str(name) not in known:
            raise InputError(f"The model needs the column {name!r}, which the table lacks. {suggestion(name, columns)}")
    used = [known[str(name)] for name in recorded.names]
    if unused := [name for name in columns if name not in used and name != offset]:
        note(f"The model does not use {listed(unused)}; their importance is 0.")
    return used


def _selection(adapter: Adapter, output: str | None, target_class: object) -> Selection:
    if adapter.classes is None and target_class is not None:
        raise InputError(f"This model has no classes, so it has no class {target_class!r}. Leave out target_class.")
    column = 0 if adapter.classes is None else class_number(adapter.classes, target_class)
    if output and output not in adapter.outputs:
        raise InputError(f"{adapter.name} has no output {output!r}. Choose from {listed(adapter.outputs)}.")
    return Selection(output or adapter.outputs[0], column, adapter.classes)


def _with_spellings(model: Model, table: pd.DataFrame) -> Model:
    spellings = {
        name: (spelling_of(table[name], levels) if model.deployment.is_from_text else None)
        or retyped(table[name], levels)
        or gaps_as_none(levels)
        for name, levels in levels_of(model).items()
    }
    return replace(model, spellings={name: spelling for name, spelling in spellings.items() if spelling})


def _introduced(model: Model, table: pd.DataFrame) -> Model:
    """Once its adapter has met the rows, and has predicted a few."""
    model = _with_spellings(model, table)
    with model.running():
        model.adapter.meet(model.inputs(spread_rows(table, _COMPARED_ROWS) if model.steps else table))
    model = _with_spellings(model, table)
    Batch(model, table.iloc[:5]).all_of(model.adapter.outputs[0])
    return model


def _fed(model: Model, feeds: list[Feed], table: pd.DataFrame) -> Model:
    """With the first feed that it takes."""
    errors = []
    for feed in feeds:
        try:
            return _introduced(replace(model, feed=feed), table)
        except InputError as error:
            errors.append(error)
    raise errors[0]


def _is_close(ours: np.ndarray, theirs: np.ndarray) -> bool:
    """Some libraries predict in float32."""
    return np.allclose(ours, theirs, rtol=1e-5, atol=1e-5 * np.ptp(theirs) + 1e-7, equal_nan=True)


def _is_random(model: Model, rows: pd.DataFrame) -> bool:
    return not _is_close(*(Batch(model, rows).all_of(model.adapter.outputs[0]) for _ in range(2)))


def _users_own(model: Model, method: str, feed: Feed, rows: pd.DataFrame) -> Shaped[np.ndarray, "rows outputs"] | None:
    """None if the call fails on these rows, which tells nothing."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return np.asarray(getattr(model.raw, method)(feed(model.respelt(rows)))).reshape(len(rows), -1)
    except Exception:
        return None


def _has_output(batch: Batch, output: str, theirs: Float[np.ndarray, "rows outputs"]) -> bool:
    ours = batch.all_of(output)
    # Where two classes have one column, it is the second's.
    return _is_close(ours[:, -1:], theirs[:, -1:]) if ours.shape[1] < 3 else _is_close(ours, theirs)


def _class_places(model: Model, predicted: Shaped[np.ndarray, "rows outputs"]) -> Int[np.ndarray, "rows"] | None:
    """None unless the user's `predict` gives classes."""
    if model.classes is None or predicted.shape[1] > 1:
        return None
    names = pd.Index([label(one) for one in getattr(model.raw, "classes_", model.classes)])
    places = names.get_indexer([label(one) for one in predicted[:, 0]])
    return places if (places >= 0).all() else None


def _has_decisions(batch: Batch, places: Int[np.ndarray, "rows"]) -> bool:
    """Rounding may break a tie either way."""
    rows, outputs = np.arange(len(places)), batch.model.adapter.outputs
    is_same = batch.all_of("label")[rows, places] == 1
    if "probability" in outputs and not is_same.all():
        chances = batch.all_of("probability")
        is_same |= np.isclose(chances[rows, places], (chances * batch.all_of("label")).sum(1), rtol=0, atol=1e-6)
    return bool(is_same.all())


def _agrees_with_user(model: Model, feed: Feed, rows: pd.DataFrame) -> bool:
    """Whether our decisions and probabilities, or our values, are those of the user's own object."""
    rows, outputs = rows[model.input_columns], model.adapter.outputs
    batch = Batch(replace(model, deployment=Deployment()), rows)
    predicted = _users_own(model, "predict", feed, rows)
    if predicted is None or isinstance(model.adapter, RandomisedClassifier):
        return True
    if "label" not in outputs or (places := _class_places(model, predicted)) is None:
        # A bare booster's `predict` gives probabilities or margins, as its library likes.
        return predicted.dtype.kind not in "biuf" or any(_has_output(batch, one, 1.0 * predicted) for one in outputs)
    chances = _users_own(model, "predict_proba", feed, rows) if "probability" in outputs else None
    return _has_decisions(batch, places) and (chances is None or _has_output(batch, "probability", chances))


def _opened_whole(model: Model, feed: Feed, table: pd.DataFrame) -> Model:
    note(
        f"Taken apart, {type(model.raw).__name__} predicts otherwise than it does as a whole. It is explained through "
        "its own predictions, which is slower."
    )
    return _introduced(replace(model, steps=[], final=model.raw, adapter=EstimatorAdapter(model.raw), feed=feed), table)


def _check_deployment(adapter: Adapter, deployment: Deployment) -> None:
    threshold, outputs = deployment.threshold, adapter.outputs
    if deployment.offset is not None and (adapter.link is None or len(adapter.classes or ()) > 2):
        raise InputError(
            f"An offset is added to a model's one margin, and {adapter.name} has none that is known. Leave out "
            "offset, and give as the model a function that takes that column too."
        )
    if threshold is not None and outputs == ("label",):
        raise InputError(f"{adapter.name} gives only labels, so it has nothing to cut. Leave out threshold.")
    if threshold is not None and "probability" in outputs and not 0 <= threshold <= 1:
        raise InputError(f"threshold cuts this model's probability, so it must lie from 0 to 1, not at {threshold}.")


def _opened_estimator(model: Model, recorded: Inputs, table: pd.DataFrame) -> Model:
    inputs, is_sparse = table[model.input_columns], model.deployment.is_sparse
    model = _fed(model, feeds_for(recorded, inputs, bool(model.steps), is_sparse), table)
    rows, users_feed = spread_rows(table, _COMPARED_ROWS), own_feed(recorded, inputs, is_sparse)
    if recorded.names is None and all(isinstance(name, str) for name in inputs):
        note("The model records no column names, so the columns are taken to be in the order of fitting.")
    if _agrees_with_user(model, users_feed, rows) or _is_random(model, rows):
        return model
    return _opened_whole(model, users_feed, table)


def open_model(
    raw: Estimator,
    table: pd.DataFrame,
    output: str | None = None,
    target_class: object = None,
    deployment: Deployment = Deployment(),  # noqa: B008 (it is frozen)
) -> Model:
    """`table` has some of the rows that the model will be given."""
    steps, final = _unwrapped(raw)
    adapter = _adapter_of(final)
    if adapter is None and not callable(raw):
        raise InputError(f"model must have a predict method or be a function, not {type(raw).__name__}.")
    recorded = (
        adapter.inputs_in(table, deployment.attributes) if adapter and not steps else Inputs.of([*steps, final][0])
    )
    columns = _columns(recorded, list(table.columns), deployment.offset)
    model = Model(raw, steps, final, adapter or adapt_callable(raw, table[columns].iloc[:5]), columns, deployment)
    table = table[model.columns]
    _check_deployment(model.adapter, deployment)
    if adapter is not None:
        model = _opened_estimator(model, recorded, table)
        _check_deployment(model.adapter, deployment)
    if not model.adapter.tree_count and _is_random(model, spread_rows(table, _COMPARED_ROWS)):
        note(
            "The model gives other predictions each time it is called, so its importances and its metrics hold "
            "noise that no seed repeats. Seed it, or give a function that returns its mean prediction."
        )
    return replace(model, selection=_selection(model.adapter, output, target_class))
