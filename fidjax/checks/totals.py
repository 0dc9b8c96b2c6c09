"""The model's total importance, which says whether a finding is negligible. A fault in one column must not inflate it,
or the findings about all others would be lost."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from jaxtyping import Float

from fidjax.checks.protocol import Subject
from fidjax.checks.survey import Survey
from fidjax.errors import listed
from fidjax.notices import note
from fidjax.tables.frames import is_number, numbers
from fidjax.types import Name

ByFeature = Float[np.ndarray, "features"]

_MOST_CANCELLING = 8
_CANCELLED = 0.2
"""What is left of the least of some importances, when they are added up."""
_NEAR_COPY = 0.004
"""An eigenvalue of the features' correlations; for two columns, 1 less their correlation."""
_NOISY = 0.5
_INVOLVED = 0.05
_CONSTANT = 1e-10


def share_weights(importance: ByFeature, scale: ByFeature) -> ByFeature:
    """Importances add in quadrature, and so does an impact, which is a standard deviation."""
    return scale / max(float(np.linalg.norm(importance * scale)), 1e-300)


def _note_near_copies(names: list[Name]) -> None:
    note(
        f"{listed(names)} are near-copies, or follow from each other. Their effects cannot be told apart, so they "
        "count as one in the total importance. Leave one of them out."
    )


def _uncancelled_shares(names: list[Name], contributions: Float[np.ndarray, "sample features"]) -> ByFeature:
    """A model can give near-copies huge importances of opposite signs. This is the share of each that counts."""
    centred = contributions - contributions.mean(0)
    sizes, shares = np.abs(centred).mean(0), np.ones(len(names))
    largest, count = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)], 2
    while count <= min(_MOST_CANCELLING, len(largest)):
        block = largest[:count]
        left = np.abs(centred[:, block].sum(1)).mean()
        if left < _CANCELLED * sizes[block[-1]]:
            _note_near_copies([names[at] for at in np.sort(block)])
            shares[block], largest, count = left / np.linalg.norm(sizes[block]), largest[count:], 2
        else:
            count += 1
    return shares


def _values(column: pd.Series) -> pd.Series:
    return pd.Series(numbers(column, f"The column {column.name!r}"))


@dataclass(frozen=True)
class TotalImportance:
    """For importances of each row."""

    names: list[Name]
    units: ByFeature
    """A gradient is multiplied by its feature's standard deviation, so that a change of unit changes no rank."""
    is_gradient: bool
    noise: ByFeature

    @classmethod
    def of(cls, subject: Subject, noise: ByFeature) -> "TotalImportance":
        names, sample = subject.glance.names, subject.sample
        is_gradient = subject.description.get("notion") == "grad"
        units = np.ones(len(names))
        if is_gradient and sample is None:
            note("Without the features' values, gradients in different units are ranked as if they had one.")
        elif is_gradient and sample is not None:
            columns = (sample.features.get(name) for name in names)
            units = np.nan_to_num(
                [_values(column).std() if column is not None and is_number(column) else 1 for column in columns]
            )
        return cls(names, units, is_gradient, noise)

    def share_weights(self, magnitudes: ByFeature, survey: Survey) -> ByFeature:
        magnitudes, units, features = magnitudes.copy(), self.units.copy(), survey.sample.features
        contributions = numbers(survey.sample.importances, "The importances").copy()
        for at, name in enumerate(self.names):
            if self.is_gradient and name in features and is_number(features[name]):
                values = _values(features[name])
                contributions[:, at] *= (values - values.mean()).fillna(0)
                if name in survey.stray_features:
                    units[at], contributions[:, at] = survey.stray_features[name].deviation, 0
            if name in survey.stray_importances:
                # About the median, since a stray value in the background shifts every row's importance.
                magnitudes[at], contributions[:, at] = survey.stray_importances[name].mean_distance, 0
        if np.linalg.norm(self.noise) > _NOISY * np.linalg.norm(magnitudes):
            note(
                "LIME's noise is about as large as the importances, so little can be confirmed. Raise samples or, if "
                "you rescaled the importances, clear their attrs."
            )
        return share_weights(magnitudes * _uncancelled_shares(self.names, contributions), units)


def steady_coefficients(
    names: list[Name | None], coefficients: ByFeature, gram: Float[np.ndarray, "features+1 features+1"]
) -> ByFeature:
    """Without the directions in which near-copies cancel. `gram` is of the columns and, last, the intercept.

    A column that is an exact copy has been noted already, and has None for its name.
    """
    covariance = gram[:-1, :-1] - np.outer(gram[-1, :-1], gram[-1, :-1]) / gram[-1, -1]
    variances = np.diag(covariance)
    varies = variances > _CONSTANT * np.diag(gram)[:-1]
    deviations = np.sqrt(variances[varies])
    values, directions = np.linalg.eigh(covariance[np.ix_(varies, varies)] / np.outer(deviations, deviations))
    loose = directions[:, values < _NEAR_COPY]
    involved = [names[at] for at in np.flatnonzero(varies)[(loose**2).sum(1) > _INVOLVED]]
    if len(near_copies := [name for name in involved if name is not None]) > 1:
        _note_near_copies(near_copies)
    steady = coefficients.copy()
    steady[varies] -= loose @ (loose.T @ (coefficients[varies] * deviations)) / deviations
    return steady
