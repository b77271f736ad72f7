"""What the exporter needs to write a graph."""

from dataclasses import dataclass

from torch import Tensor, nn


@dataclass(frozen=True)
class Graph:
    """One ONNX file."""

    module: nn.Module  # its parameters are the network's own
    inputs: dict[str, Tensor]  # by name
    outputs: list[str]
    free_axes: tuple[int, ...]  # of images, which may have any size
    other_inputs: dict[str, Tensor]  # of other sizes, on which the export is checked

    def free_axes_of(self, example: Tensor) -> list[int]:
        """An input that is no image shares only the batch with those."""
        return [axis for axis in self.free_axes if example.ndim == 4 or axis == 0]
