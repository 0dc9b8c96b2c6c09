"""From a model's margin to its mean, so that one pass over the trees gives every output."""

import functools
from collections.abc import Callable

import numpy as np
from jaxtyping import Float
from scipy import special

Scores = Float[np.ndarray, "rows *classes"]
InverseLink = Callable[[Scores], Scores]


def identity(margin: Scores) -> Scores:
    return margin


def signed_square(margin: Scores) -> Scores:
    return margin * np.abs(margin)


def softplus(margin: Scores) -> Scores:
    return np.logaddexp(0, margin)


def step(margin: Scores) -> Scores:
    """A hinge loss gives decisions only."""
    return 1.0 * (margin > 0)


softmax = functools.partial(special.softmax, axis=1)


def class_link(class_count: int) -> InverseLink:
    return special.expit if class_count == 2 else softmax


def link_between(margin: Scores, mean: Scores) -> InverseLink | None:
    """The link that turns these margins into these means, if it is a usual one."""
    if margin.shape != mean.shape:
        return None
    links = [identity, special.expit, *([softmax] if margin.ndim > 1 else [np.exp, signed_square, softplus, step])]
    with np.errstate(over="ignore"):
        return next((link for link in links if np.allclose(link(margin), mean, rtol=1e-5, atol=1e-30)), None)


def with_both_classes(chances: Scores) -> Float[np.ndarray, "rows classes"]:
    """Two classes may share one column, which is the second's."""
    chances = chances.reshape(len(chances), -1)
    return np.hstack([1 - chances, chances]) if chances.shape[1] == 1 else chances


def likeliest(chances: Float[np.ndarray, "rows classes"]) -> Float[np.ndarray, "rows classes"]:
    """1 in the column of each row's likeliest class."""
    return np.eye(chances.shape[1])[chances.argmax(1)]
