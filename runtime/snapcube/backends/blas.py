"""Matrix products in threads of our own."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

_lock = threading.Lock()  # the limit is the whole process's, so each must restore what it found
_pools = cache(ThreadpoolController)


@contextmanager
def serial_blas() -> Iterator[None]:
    """BLAS's own threads would contend with ours, and go on spinning after the product."""
    with _lock, _pools().limit(limits=1, user_api="blas"):
        yield
