"""Strict stand-ins for the GPU's libraries. `test_bindings` checks their names against the real."""

import sys
from contextlib import contextmanager
from importlib.machinery import ModuleSpec


@contextmanager
def installed():
    from gpu.doubles import cupy, tensorrt

    modules = cupy.MODULES | {"tensorrt": tensorrt}
    for name, module in cupy.MODULES.items():
        module.__spec__ = ModuleSpec(name, None)
    before = {name: sys.modules.get(name) for name in modules}
    sys.modules.update(modules)
    try:
        yield
    finally:
        for name, module in before.items():
            sys.modules.pop(name, None)
            sys.modules.update({name: module} if module else {})
