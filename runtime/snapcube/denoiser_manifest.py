"""What a manifest says about a denoiser."""

from snapcube.manifest_fields import FileName, Section


class Denoiser(Section):
    graph: FileName = "denoiser.onnx"
