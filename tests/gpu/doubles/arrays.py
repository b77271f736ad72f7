"""An array that behaves as CuPy's does, on NumPy's arithmetic. It never turns into a NumPy one."""

import operator
from types import SimpleNamespace

import numpy as np

from gpu.doubles import machine


class Device:
    def __init__(self, device=None):
        pass

    def __eq__(self, other):
        return isinstance(other, Device)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        pass


class ndarray:
    __array_ufunc__ = None
    device = Device()

    def __init__(self, values, memory=None):
        self._values, self._memory = values, memory or machine.Memory()

    def __array__(self, *_, **__):
        raise TypeError("Implicit conversion to a NumPy array is not allowed")

    def __len__(self):
        return len(self._values)

    def __dlpack__(self, *_, **__):
        return self._values.__dlpack__()

    def __dlpack_device__(self):
        return self._values.__dlpack_device__()

    @property
    def data(self):
        return SimpleNamespace(ptr=self._values.ctypes.data)

    @property
    def T(self):
        return call(np.transpose, self)

    def get(self):
        machine.wait()
        return self._values.copy()

    def __bool__(self):
        return bool(self.get())

    def __float__(self):
        return float(self.get())

    def set(self, arr, stream=None):
        assert not machine.capturing() and self.flags.c_contiguous
        assert (arr.shape, arr.dtype) == (self.shape, self.dtype)
        self._values[...] = arr
        if stream:
            stream._position += 1
            self._memory.unsettled = stream.ptr, stream._position

    def __getitem__(self, index):
        _wait_for_masks(index)
        if not operands(index):  # even a single value stays on the device
            index = index if isinstance(index, tuple) else (index,)
            index += () if any(part is ... for part in index) else (...,)
        return call(operator.getitem, self, index)

    def __setitem__(self, index, value):
        _wait_for_masks(index)
        if operands(index):
            write(operator.setitem, self, index, value)
        else:
            write(lambda part, new: operator.setitem(part, ..., new), self[index], value)

    def fill(self, value):
        self[...] = value

    def put(self, indices, values):
        write(np.put, self, indices, values, touched=2 * values.nbytes)

    def __matmul__(self, other):
        return cublas(np.matmul)(self, other)


def _method(function):
    return lambda self, *others, **options: call(function, self, *others, **options)


for _name in ("shape", "dtype", "ndim", "size", "nbytes", "itemsize", "strides", "flags"):
    setattr(ndarray, _name, property(operator.attrgetter(f"_values.{_name}")))
for _name in ("astype", "copy", "max", "reshape", "view"):
    setattr(ndarray, _name, _method(getattr(np.ndarray, _name)))
for _name in ("neg", "invert", "lt", "le", "gt", "ge", "eq", "ne", "pow"):
    setattr(ndarray, f"__{_name}__", _method(getattr(operator, _name)))
for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "and", "or"):
    _apply, _in_place = getattr(operator, f"__{_name}__"), getattr(operator, f"__i{_name}__")
    setattr(ndarray, f"__{_name}__", _method(_apply))
    setattr(ndarray, f"__r{_name}__", _method(lambda a, b, apply=_apply: apply(b, a)))
    setattr(ndarray, f"__i{_name}__", lambda a, b, apply=_in_place: write(apply, a, b))


def operands(tree):
    if isinstance(tree, tuple | list):
        return [array for part in tree for array in operands(part)]
    return [tree] if isinstance(tree, ndarray) else []


def _bare(tree):
    if isinstance(tree, np.ndarray):
        raise TypeError("a NumPy array cannot be an operand on the GPU")
    if isinstance(tree, tuple | list):
        return type(tree)(map(_bare, tree))
    return tree._values if isinstance(tree, ndarray) else tree


def _wait_for_masks(index):
    if any(array.dtype == bool for array in operands(index)):
        machine.wait()


def queue(work, arrays, traffic=None):
    traffic = sum(array.nbytes for array in arrays) if traffic is None else traffic
    machine.enqueue(work, [array._memory for array in arrays], traffic)


def write(function, target, *others, touched=None):
    given = _bare((target, *others))
    queue(lambda: function(*given), operands((target, *others)), touched)
    return target


def call(function, *arguments, **options):
    """A view of an operand, or a new array that is filled when the work runs."""
    arrays, given = operands(arguments), _bare(arguments)
    with np.errstate(all="ignore"):
        result = np.asarray(function(*given, **options))
    for array in arrays:
        if np.may_share_memory(result, array._values):
            return ndarray(result, array._memory)
    fresh = empty(result.shape, result.dtype)
    values, ready = fresh._values, [] if machine.capturing() else [result]

    def work():
        values[...] = ready.pop() if ready else function(*given, **options)

    gathered = 2 * fresh.nbytes if function is np.take else None
    queue(work, [*arrays, fresh], gathered)
    return fresh


def empty(shape, dtype=float):
    values = np.zeros(shape, dtype)
    values.reshape(-1).view(np.uint8)[:] = 1 if values.dtype == bool else 0xFF  # NaN, in floats
    return ndarray(values)


def asarray(a, dtype=None, order=None):
    if isinstance(a, ndarray):
        return a.astype(dtype or a.dtype, copy=False)
    if machine.capturing():
        raise RuntimeError("cannot upload from pageable memory while a stream is captured")
    machine.counts["uploads"] += 1
    return ndarray(np.array(a, dtype, order=order or "K"))


def cublas(function):
    def guarded(*arguments, **options):
        if machine.capturing():
            raise NotImplementedError("calling cuBLAS API during stream capture is unsupported")
        return call(function, *arguments, **options)

    return guarded
