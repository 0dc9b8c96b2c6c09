"""Compiled kernels on disk, so that only a command's first run compiles them."""

import os
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import jax
import pooch

_UNREADABLE = r"Error reading persistent compilation cache entry for '(\w+)'"


def _own_folder() -> Path | None:
    """None if the user has chosen a cache for JAX, or if ours cannot be made, which costs only time."""
    folder = Path(os.environ.get("FIDJAX_CACHE") or pooch.os_cache("fidjax")) / "compiled"
    if jax.config.jax_compilation_cache_dir not in (None, str(folder)):  # type: ignore[attr-defined]
        return None
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        return None
    return folder


@contextmanager
def cached_kernels() -> Iterator[None]:
    """A killed run can leave an entry cut short. JAX warns of it but never replaces it, so it is deleted here."""
    if (folder := _own_folder()) is None:
        yield
        return
    jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    show = warnings.showwarning

    def delete_or_show(message: Warning | str, *where: object) -> None:
        if not (unreadable := re.match(_UNREADABLE, str(message))):
            return show(message, *where)  # type: ignore[arg-type]
        # The warning names the kernel and not the file, so that kernel's other shapes go too.
        for entry in folder.glob(f"{unreadable[1]}-*"):
            with suppress(OSError):
                entry.unlink()

    with warnings.catch_warnings():
        warnings.filterwarnings("always", _UNREADABLE)
        warnings.showwarning = delete_or_show  # type: ignore[assignment]
        yield
