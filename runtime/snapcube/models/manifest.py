"""What a model folder says about itself, in `manifest.json`.

The fields are that file's keys. Their names and their order are part of a model's fingerprint.
"""

from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt, model_validator

from snapcube.intervals import GAUSSIAN_WIDTH

FORMAT_VERSION = 2
_LEAST_SIGNAL = 1e-10  # of the power; under it, float32 holds only the noise

FileName = Annotated[str, Field(pattern=r"^\w[\w.-]*$")]  # no folders: files stay in the model
Multiple = Annotated[int, Field(ge=1, le=256)]
Beta = Annotated[float, Field(gt=0, lt=1)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class NetworkSection(Section):
    takes: str
    graph: FileName = "network.onnx"
    multiple: Multiple  # of the graph's height and width
    halo: int = Field(ge=0, le=1024)  # pixels that a tile needs from its neighbours


class Refiner(NetworkSection):
    """Corrects Wiener coefficients: (1, sharp, H, W) and (1, K - sharp, H/2, W/2), in and out.

    A third output, if there is one, is the (1, 1, H/2, W/2) root of the squared error. A third
    input is `Posterior.features`, which tell it what the camera measured.
    """

    takes: Literal["wiener"] = "wiener"
    sharp: PositiveInt  # how many coefficients are at full resolution
    noise_scale: PositiveFloat
    takes_posterior: bool = False
    camera_axes: int = Field(default=0, ge=0, le=64)  # K, if those are `Optics.image_prior`'s
    takes_noise: bool = False  # that input is `Posterior.noise_features` instead


class Direct(NetworkSection):
    """From (1, C, H, W) views to (1, B, H, W) bands, the graph's first output."""

    takes: Literal["views"] = "views"
    # "peak" divides the views by their highlights' level, and multiplies the cube by it.
    normalisation: Literal["peak", "none"] = "peak"


class ColourPrior(NetworkSection):
    """Between rounds of ADMM, maps the colour: a confidence, then K - 1 ratios to brightness.

    From the (1, K, H, W) scene and its last (1, K, H/4, W/4) colour map, the graph gives a new map,
    an estimate of the scene, and the (1, 1, H, W) root of that estimate's squared error.
    """

    takes: Literal["scene"] = "scene"
    rounds: list[Annotated[int, Field(ge=1, le=100)]] = Field(min_length=1)  # iterations in each


class Unrolled(NetworkSection):
    """After some ADMM, improves the scene in stages, each time told how the views disagree.

    From the (1, K, H, W) scene, the change that the optics ask for, the (1, 1, H, W) mask and the
    last stage's (1, memory, H/2, W/2) hidden state, the graph gives a better scene, a new state,
    and the (1, 1, H/2, W/2) root of that scene's squared error.
    """

    takes: Literal["change"] = "change"
    iterations: int = Field(ge=0, le=100)
    stages: int = Field(ge=1, le=100)
    memory: int = Field(ge=1, le=1024)


class Recurrent(Unrolled):
    """The same graph, as `solvers/network/recurrent.py` runs it."""

    takes: Literal["gradient"] = "gradient"  # type: ignore[assignment]


class Schedule(Section):
    """How much noise each timestep adds. The defaults are those of Hazineh et al."""

    timesteps: int = Field(default=1000, ge=2, le=100_000)
    first_beta: Beta = 0.0015
    last_beta: Beta = 0.0195
    linear_in: Literal["sqrt", "beta"] = "sqrt"

    def alphas(self) -> np.ndarray:
        """The share of the power that is still signal, at each timestep."""
        power = 2 if self.linear_in == "sqrt" else 1
        ends = self.first_beta ** (1 / power), self.last_beta ** (1 / power)
        return np.cumprod(1 - np.linspace(*ends, self.timesteps) ** power)

    @model_validator(mode="after")
    def _keeps_some_signal(self) -> "Schedule":
        if self.alphas()[-1] < _LEAST_SIGNAL:
            raise ValueError("these betas leave no signal at the last timestep; lower them")
        return self


class DenoiserSection(Section):
    """What every denoiser has.

    `graph` maps (noisy, condition, timestep) to what it `predicts`, for a batch. `vjp_graph` takes
    a cotangent as well, and gives its product with the Jacobian with respect to `noisy`.
    """

    graph: FileName = "denoiser.onnx"
    vjp_graph: FileName | None = "denoiser_vjp.onnx"  # None rules out gradient guidance
    predicts: Literal["noise", "clean", "velocity"] = "noise"
    schedule: Schedule = Schedule()
    samples: int = Field(default=4, ge=1, le=1000)
    batch: int = Field(default=8, ge=1, le=1024)
    steps: int = Field(default=9, ge=1, le=1000)  # of fourier guidance
    noise_scale: PositiveFloat = 1.5  # of the noise that the proximal step assumes
    # Between passes, a prediction moves this many times as far as the proximal step takes it.
    relaxation: float = Field(default=2.0, gt=0, le=2)
    step_length: PositiveFloat = 10.0  # the guidance scale of Algorithm 1, on a 256×256 frame


class Patches(DenoiserSection):
    """The paper's: (N, B, patch, patch) bands, given (N, C, patch, patch) views, all in [-1, 1]."""

    takes: Literal["patches"] = "patches"
    patch: int = Field(default=64, ge=4, le=256)
    # "patch" divides each patch by its maximum, so that its scale must be solved for.
    normalisation: Literal["patch", "frame"] = "patch"


class Residual(DenoiserSection):
    """The error of the model's own network, as in `solvers/guided/residual.py`."""

    takes: Literal["residual"] = "residual"
    multiple: Multiple  # of the scene's height and width
    paired: bool = False  # samples come in pairs of opposite noise


class Conditional(DenoiserSection):
    """Ours, for any camera that has a network, as `solvers/guided/conditional.py` defines it.

    `encoder` is a recurrent network's graph, whose maps hold the network's error too. Both it and
    `graph` take `Posterior.features` after their other inputs.
    """

    takes: Literal["estimate"] = "estimate"
    encoder: FileName = "encoder.onnx"
    patch: int = Field(ge=4, le=256)
    multiple: Multiple  # of the scene's height and width
    memory: int = Field(ge=1, le=1024)
    most_passes: int = Field(ge=1, le=100)  # of the encoder, which takes one for each step


Network = Annotated[
    Refiner | Direct | ColourPrior | Unrolled | Recurrent, Field(discriminator="takes")
]
Denoiser = Annotated[Patches | Residual | Conditional, Field(discriminator="takes")]


class Spread(Section):
    """How a method's errors compare with those that it predicts, on scenes that it never saw."""

    scale: PositiveFloat = 1.0  # the mean squared error, over the predicted one
    width: PositiveFloat = GAUSSIAN_WIDTH  # of a 90% interval, as in `ErrorShape`


class Architecture(Section):
    """What rebuilds the network in PyTorch."""

    name: str
    options: dict[str, Any] = Field(default_factory=dict)


class Manifest(Section):
    format_version: int = FORMAT_VERSION
    kind: str  # of camera
    channels: PositiveInt
    wavelengths_nm: list[float] = Field(min_length=1)
    architecture: Architecture | None = None  # None for a wrapped ONNX file
    network: Network | None = None
    denoiser: Denoiser | None = None
    optics: str = ""  # the fingerprint of the optics that it was trained for
    trained_on: dict[str, Any] = Field(default_factory=dict)
    checksums: dict[FileName, str] = Field(default_factory=dict)  # SHA-256
    spreads: dict[str, Spread] = Field(default_factory=dict)  # by kind of camera
