"""Keep NumPy's linear algebra from taking cores that the kernels need."""

import functools
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from threadpoolctl import ThreadpoolController

_libraries = functools.cache(ThreadpoolController)
"""Finding them takes milliseconds, and is done once."""


class _Limit:
    """BLAS has one setting for the whole process. So the first call to begin sets it, and the last to end undoes it."""

    def __init__(self) -> None:
        self.lock, self.calls, self.undo = threading.Lock(), 0, ExitStack()

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self.lock:
            if not self.calls:
                self.undo.enter_context(_libraries().limit(limits=1, user_api="blas"))
            self.calls += 1
        try:
            yield
        finally:
            with self.lock:
                self.calls -= 1
                if not self.calls:
                    self.undo.close()


one_blas_thread = _Limit()
"""For code with many small products. After each one, BLAS's other threads would spin while they wait for the next."""
