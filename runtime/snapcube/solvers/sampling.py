"""The options of the `guided` method."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field


class Sampling(BaseModel):
    """None leaves the choice to the model and the guidance."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    guidance: Literal["fourier", "gradient", "none"] | None = Field(
        default=None, description="Default: `fourier`"
    )
    steps: int | None = Field(
        default=None,
        ge=1,
        le=1000,
        description="Denoising steps. Default: the model's for `fourier`, else 50",
    )
    samples: int | None = Field(
        default=None,
        ge=1,
        le=1000,
        description="Samples to average. Default: the model's",
    )
    stride: int | None = Field(
        default=None, ge=1, description="Pixels between patches. Default: the patch's side"
    )
    loops: int | None = Field(
        default=None,
        ge=1,
        le=100,
        description="Gradient steps within each denoising step. Default: 10",
    )
    batch: int | None = Field(
        default=None,
        ge=1,
        le=1024,
        description="Inputs in one call of the denoiser. Default: the model's",
    )
