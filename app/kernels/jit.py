"""How kernels are compiled: serial, without the GIL, and cached on disk."""

import functools
import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
import platformdirs

Array = np.ndarray[Any, Any]
F = TypeVar("F", bound=Callable[..., Any])

# Casts inside kernels. numba mixes scalar types freely, so to a type checker their results are `Any`.
i32: Any = np.int32
i64: Any = np.int64
u32: Any = np.uint32
u64: Any = np.uint64  # as an index, it spares the check for a negative one
f32: Any = np.float32
f64: Any = np.float64

_KERNELS = Path(__file__).parent


@functools.cache
def _cache_folder(package: Path) -> str:
    """A folder named by the sources that a package's kernels can inline: its own, and this package's.

    numba notices a change only in a kernel's own file, so a shared folder would serve stale code after an upgrade.
    """
    folders = {_KERNELS, package, *(parent for parent in package.parents if _KERNELS.parent in parent.parents)}
    digest = hashlib.sha256()
    for source in sorted(source for folder in folders for source in folder.glob("*.py")):
        if "app.kernels.jit" in (text := source.read_text("utf-8")) or source.parent == _KERNELS:
            digest.update(text.encode())
    root = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_path("wavekin") / "kernels"
    return str(Path(root) / f"{package.name}-{digest.hexdigest()[:16]}")


def _compile(function: F, **options: bool) -> F:
    # numba reads the setting once for each function, when it is decorated.
    numba.config.CACHE_DIR = _cache_folder(Path(function.__code__.co_filename).parent)
    return cast(F, numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)(function))


def entry(function: F) -> F:
    """A kernel that Python calls. It may allocate."""
    return _compile(function, cache=True)


def kernel(function: F) -> F:
    """A kernel that only other kernels call.

    It counts no references, which would be atomic operations in inner loops. So it can neither allocate nor return
    an array.
    """
    return _compile(function, _nrt=False, no_cpython_wrapper=True)


def inlined(function: F) -> F:
    """A `kernel` that is compiled into each caller, so that constant arguments fold away."""
    return _compile(function, _nrt=False, no_cpython_wrapper=True, forceinline=True)
