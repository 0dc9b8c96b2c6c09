"""Where kernels run: the devices, the memory budget, and the one driver that feeds them blocks."""

from fidjax.runtime.blas import one_blas_thread
from fidjax.runtime.blocks import Resident, Turns, jit, map_blocks, without_mesh
from fidjax.runtime.devices import CPU_MEMORY, HIGHEST, Runtime, as_worker, current, running, use, using
from fidjax.runtime.sizes import (
    aligned,
    block_of,
    block_size,
    bucket,
    padded,
    power_of_two,
    power_of_two_within,
    row_bucket,
    spans,
    transposed,
)
from fidjax.runtime.threads import ahead, in_threads, map_parts, meanwhile, several_parts_at_once

__all__ = [
    "CPU_MEMORY",
    "HIGHEST",
    "Resident",
    "Runtime",
    "Turns",
    "ahead",
    "aligned",
    "as_worker",
    "block_of",
    "block_size",
    "bucket",
    "current",
    "in_threads",
    "jit",
    "map_blocks",
    "map_parts",
    "meanwhile",
    "one_blas_thread",
    "padded",
    "power_of_two",
    "power_of_two_within",
    "row_bucket",
    "running",
    "several_parts_at_once",
    "spans",
    "transposed",
    "use",
    "using",
    "without_mesh",
]
