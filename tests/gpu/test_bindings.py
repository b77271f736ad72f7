"""The doubles offer nothing that the real libraries lack. `.ci/gpu-bindings` fetches those."""

import inspect
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from gpu.doubles import cupy, tensorrt

FOLDER = Path(__file__).parents[2] / ".venv-bindings"
# TensorRT's bindings link to these, in libraries of gigabytes. No test calls them.
ENTRY_POINTS = """createInferBuilder_INTERNAL createInferRefitter_INTERNAL getPluginRegistry
    createInferRuntime_INTERNAL createNvOnnxParserRefitter_INTERNAL createNvOnnxParser_INTERNAL
    getBuilderPluginRegistry getNvOnnxParserVersion initLibNvInferPlugins"""
CONSTRUCTED = ".Builder", ".Event", ".Logger", ".OnnxParser", ".Runtime", ".Stream"
# Prints each wanted name that is missing, or whose signature lacks the parameters in that order.
COMPARE = r"""
import inspect, json, pkgutil, re, sys
for name, parameters in json.load(sys.stdin).items():
    try:
        real = pkgutil.resolve_name(name)
    except AttributeError:
        print(name)
        continue
    try:
        text = str(inspect.signature(real))
    except (TypeError, ValueError):
        text = real.__doc__ or ""
    if not re.search(".*".join(rf"\b{p}\b" for p in parameters), text, re.S):
        print(name, parameters, text)
"""


def offered(prefix, contents, with_signatures):
    """Dotted names, each with the parameters that it takes."""
    for name, value in contents.items():
        is_ours = getattr(value, "__module__", "").startswith("gpu.doubles")
        signed = with_signatures and is_ours and inspect.isfunction(value)
        if not name.startswith("_") or (name == "__init__" and prefix.endswith(CONSTRUCTED)):
            parameters = inspect.signature(value).parameters if signed else []
            yield f"{prefix}.{name}", [p for p in parameters if p not in ("self", "_", "__")]
            if inspect.isclass(value) and is_ours:
                members = getattr(value, "__members__", None) or vars(value)
                yield from offered(f"{prefix}.{name}", members, with_signatures)


def missing(wanted, release, **environment):
    if not (FOLDER / release).is_dir():
        pytest.skip("run .ci/gpu-bindings")
    environment = os.environ | environment | {"PYTHONPATH": str(FOLDER / release)}
    command = [sys.executable, "-c", COMPARE]
    return subprocess.check_output(command, input=json.dumps(wanted), env=environment, text=True)


@pytest.mark.parametrize("major", [10, 11])
def test_tensorrt(major, tmp_path):
    source = "".join(f"int {name}(void) {{ return 0; }}" for name in ENTRY_POINTS.split())
    (tmp_path / "empty.c").write_text(source)
    for library in ("nvinfer", "nvinfer_plugin", "nvonnxparser"):
        output = tmp_path / f"lib{library}.so.{major}"
        subprocess.run(["gcc", "-shared", tmp_path / "empty.c", "-o", output], check=True)
    ours = {
        n: v for n, v in vars(tensorrt).items() if getattr(v, "__module__", "") == tensorrt.__name__
    }
    wanted = dict(offered("tensorrt_bindings", ours, with_signatures=True))
    assert len(wanted) > 35
    wanted["tensorrt_bindings.Builder.invented"] = []
    found = missing(wanted, f"tensorrt-{major}", LD_LIBRARY_PATH=str(tmp_path))
    assert found == "tensorrt_bindings.Builder.invented\n"


@pytest.mark.parametrize("major", [13, 14])
def test_cupy(major):
    wanted = {"cupy.invented": []}
    for name, contents in cupy._CONTENTS.items():
        if name.startswith("cupy"):
            wanted |= offered(name, contents, name.endswith(("cuda", "scipy.fft")))
    assert missing(wanted, f"cupy-{major}") == "cupy.invented\n"
