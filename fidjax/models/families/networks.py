"""PyTorch modules and Keras models. Neither library is imported unless the model comes from it."""

import copy
import functools
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from jaxtyping import Float

from fidjax import runtime
from fidjax.errors import blaming
from fidjax.models.adapter import Gradients, Selection, library_of
from fidjax.models.arrays import as_array
from fidjax.models.families.functions import FunctionAdapter, adapt_function
from fidjax.notices import note
from fidjax.types import Estimator

if TYPE_CHECKING:
    from torch import Tensor

_ROW_BYTES = 2**15
"""A guess at a row's activations."""


class TorchAdapter(FunctionAdapter):
    """A module that runs in PyTorch, on its own device."""

    def __init__(self, module: Estimator, rows: pd.DataFrame) -> None:
        if library_of(module, "keras") is None and any(layer.training for layer in module.modules()):
            note("The module is in training mode, so a copy of it in evaluation mode is explained.")
            module = copy.deepcopy(module).eval()
        super().__init__(module, as_array, rows)

    def _pieces(self, rows: Float[np.ndarray, "rows features"]) -> "list[Tensor]":
        import torch

        like = next((weight for weight in self.function.parameters() if weight.is_floating_point()), torch.zeros(0))
        spans = runtime.spans(len(rows), _ROW_BYTES)
        return [torch.tensor(np.ascontiguousarray(rows[span]), dtype=like.dtype, device=like.device) for span in spans]

    def values(self, rows: pd.DataFrame) -> np.ndarray:
        import torch

        with torch.no_grad():
            outputs = [torch.atleast_1d(self.function(piece)) for piece in self._pieces(as_array(rows))]
        return torch.cat(outputs).cpu().double().numpy()

    def _gradients(self, column: int, rows: Float[np.ndarray, "rows features"]) -> Float[np.ndarray, "rows features"]:
        import torch

        found = []
        for piece in self._pieces(rows):
            with torch.enable_grad():
                # No row's output depends on another row, so the gradient of their sum has each one's own.
                total = self.function(piece.requires_grad_()).reshape(len(piece), -1)[:, column].sum()
            found.append(torch.autograd.grad(total, piece)[0])
        return torch.cat(found).cpu().double().numpy()

    def own_gradients(self, selection: Selection) -> Gradients:
        return functools.partial(self._gradients, selection.column)


def _adapt_keras(model: Estimator, rows: pd.DataFrame) -> FunctionAdapter:
    """On JAX, it is a JAX function like any other."""
    import keras

    if keras.backend.backend() == "jax":
        return adapt_function(functools.partial(model, training=False), rows)
    return FunctionAdapter(functools.partial(model.predict, batch_size=8192, verbose=0), as_array, rows)


def adapt_callable(model: Estimator, rows: pd.DataFrame) -> FunctionAdapter:
    """Keras on PyTorch makes PyTorch modules."""
    if (library := library_of(model, "torch", "keras")) is None:
        return adapt_function(model, rows)
    with blaming("The network failed on the first rows", "It must take one array of numbers, and return one."):
        adapter = TorchAdapter(model, rows) if library == "torch" else _adapt_keras(model, rows)
    adapter.name = type(model).__name__
    return adapter
