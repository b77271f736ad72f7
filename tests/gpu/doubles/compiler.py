"""`RawModule`: compiles the real CUDA source as C++, and runs its threads one after another."""

import ctypes
import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from gpu.doubles.arrays import ndarray, operands, queue

_PRELUDE = """
#define __global__
#define __device__
struct float2 { float x, y; };
static thread_local struct { unsigned x, y, z; } blockIdx, blockDim, threadIdx;
inline int min(int a, int b) { return a < b ? a : b; }
inline int max(int a, int b) { return a > b ? a : b; }
inline float fminf(float a, float b) { return a < b ? a : b; }
inline float fmaxf(float a, float b) { return a > b ? a : b; }
inline float floorf(float a) { return __builtin_floorf(a); }
#define EACH(index, count) for (index = 0; index < count; ++index)
#define THREADS blockDim.x = launch[3]; blockDim.y = launch[4]; \\
    EACH(blockIdx.z, launch[2]) EACH(blockIdx.y, launch[1]) EACH(blockIdx.x, launch[0]) \\
    EACH(threadIdx.y, launch[4]) EACH(threadIdx.x, launch[3])
"""
_TYPES = {"float": "f4", "float2": "c8", "int": "i4", "bool": "?", "unsigned short": "u2"}
_PARAMETER = re.compile(r"(?:const )?(unsigned short|\w+)\s*(\*?)\s*(?:__restrict__ )?(\w+)")
_PITCHED = "counts"  # the one array whose rows may lie apart


def _compile(source, *options):
    command = ["g++", "-x", "c++", "-", *options]
    return subprocess.run(command, input=source, text=True, stdout=subprocess.PIPE, check=True)


class RawModule:
    def __init__(self, *, code):
        source = _PRELUDE + code
        kernels = re.findall(
            r'extern "C"\s+void (\w+)\((.*?)\)', _compile(source, "-E", "-P").stdout, re.S
        )
        self._parameters = {name: _PARAMETER.findall(text) for name, text in kernels}
        for name, text in kernels:
            names = ", ".join(parameter[2] for parameter in self._parameters[name])
            source += f'extern "C" void run_{name}(unsigned* launch, {text})'
            source += f"{{ THREADS {name}({names}); }}\n"
        with tempfile.TemporaryDirectory() as folder:
            _compile(
                source, "-O2", "-shared", "-fPIC", "-Wl,-Bsymbolic", "-o", Path(folder, "a.so")
            )
            self._library = ctypes.CDLL(str(Path(folder, "a.so")))

    def get_function(self, name):
        def launch(grid, block, args):
            assert min(grid) > 0 and max(grid[1:]) < 2**16 and block[0] * block[1] <= 1024
            given = [_checked(*pair) for pair in zip(args, self._parameters[name], strict=True)]
            size, function = (ctypes.c_uint * 5)(*grid, *block), self._library[f"run_{name}"]
            kept = [array._values for array in operands(args)]  # as a pool keeps its memory
            traffic = 0 if name == "keep_if" else None  # it touches only a black frame
            queue(lambda: kept and function(size, *given), operands(args), traffic)

        return launch


def _checked(value, parameter):
    """CuPy passes bytes, whatever the kernel takes them for."""
    kind, is_pointer, name = parameter
    assert isinstance(value, ndarray if is_pointer else np.generic), name
    assert value.dtype == _TYPES[kind], name
    if not is_pointer:
        return np.ctypeslib.as_ctypes_type(value.dtype)(value)
    assert value.flags.c_contiguous or name == _PITCHED, name
    return ctypes.c_void_p(value.data.ptr)
