"""How a model is used, beyond what it records of itself."""

from typing import NamedTuple

from fidjax.types import Name


class Deployment(NamedTuple):
    threshold: float | None = None
    """The cut-off on its probability, or else on its value or margin."""
    offset: Name | None = None
    """The column that is added to its margin."""
    attributes: tuple[Name, ...] = ()
    """The sensitive columns, for a model that must be told them."""
    is_sparse: bool = False
    """Whether the user's table is a sparse matrix, whose absent entries XGBoost takes as missing."""
    is_from_text: bool = False
    """Whether we read the table from a text file, and so may have spelt a level otherwise than the model's maker."""
