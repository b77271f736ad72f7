"""The YAML file that `snapcube run` takes."""

import ipaddress
import os
import re
import ssl
from contextvars import ContextVar
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Final, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    field_validator,
    model_validator,
)

from snapcube.analysis import Regions
from snapcube.analysis.regions import parse_indices
from snapcube.cameras import bundled_names
from snapcube.core.errors import SnapcubeError
from snapcube.core.region import Region
from snapcube.core.user_input import plain_key, with_schema_keys
from snapcube.core.validation import validated
from snapcube.service.tls import server_context
from snapcube.solvers.sampling import Sampling
from snapcube.sources.camera_settings import CameraSettings
from snapcube.sources.camera_settings import Region as SensorRegion
from snapcube.storage.arrays import reading
from snapcube.storage.text import read_text
from snapcube.storage.yaml_files import read_yaml

DEFAULT_PORT = 8642
WHOLE_FIELD: Final = "all"
_config_folder: ContextVar[Path] = ContextVar("config_folder")


def _beside_config(path: str | Path) -> Path:
    expanded = os.path.expanduser(path)  # noqa: PTH111 (Path's raises for an unknown user)
    return _config_folder.get(Path()) / expanded


def _word(value: Any) -> Any:
    return value.strip().lstrip(".").lower() if isinstance(value, str) else value


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str | Path) else value


def _region(value: Any) -> Region:
    sides = {plain_key(key): side for key, side in value.items()} if isinstance(value, dict) else {}
    if set(sides) == {"x", "y", "width", "height"}:
        value = [sides[key] for key in ("x", "y", "width", "height")]
    try:
        return Region.parse(",".join(map(str, value)) if isinstance(value, list | tuple) else value)
    except SnapcubeError as error:
        raise ValueError(error) from error


def _white_patch(value: Any) -> Any:
    return WHOLE_FIELD if _word(value) == WHOLE_FIELD else _region(value)


def _sensor_region(value: Any) -> Any:
    if isinstance(value, str | list):
        return asdict(_region(value))
    return with_schema_keys(SensorRegion, value) if isinstance(value, dict) else value


def _sampling(value: Any) -> Any:
    if isinstance(value, dict):
        return {
            key: _word(v) if key == "guidance" else v
            for key, v in with_schema_keys(Sampling, value).items()
        }
    return value


def _size(value: Any) -> Any:
    if isinstance(value, str | int):
        sides = re.split(r"\s*[xX×,]\s*", str(value).strip())
        return sides * 2 if len(sides) == 1 else sides
    return value


def _indices(given: tuple[str, ...]) -> tuple[str, ...]:
    try:
        parse_indices(given)
    except SnapcubeError as error:
        raise ValueError(error) from error
    return given


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


Location = Annotated[Path, AfterValidator(_beside_config)]
Rectangle = Annotated[Region, BeforeValidator(_region)]
WhitePatch = Annotated[Region | Literal["all"], PlainValidator(_white_patch)]
Indices = Annotated[
    tuple[str, ...], Field(max_length=32), AfterValidator(_indices), BeforeValidator(_listed)
]
WhiteLevel = Annotated[float, Field(gt=0, le=1)]
Word = BeforeValidator(_word)
_Side = Annotated[int, Field(ge=16, le=8192)]
Size = Annotated[tuple[_Side, _Side], BeforeValidator(_size)]  # width, height


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _normalise(cls, values: Any) -> Any:
        return with_schema_keys(cls, values)


class GenICam(Section, CameraSettings):
    region: Annotated[SensorRegion | None, BeforeValidator(_sensor_region)] = Field(
        default=None, description="`x,y,width,height` on the sensor. Default: all of it"
    )
    producer: Location | None = Field(
        default=None, description="A `.cti` file or a folder. Default: `GENICAM_GENTL64_PATH`"
    )
    serial: str | None = Field(default=None, description="Required with several cameras")
    timeout_s: float = Field(default=2.0, gt=0, le=30, description="How long a frame may be late")

    @property
    def settings(self) -> CameraSettings:
        return CameraSettings(**self.model_dump(include=set(CameraSettings.model_fields)))


class Playback(Section):
    path: Location = Field(description="The recording's folder")
    loop: bool = Field(default=False, description="Start again at its end")


class Simulated(Section):
    size: Size | None = Field(
        default=None, description="The raw frame, such as `2048` or `1920x1200`"
    )
    fps: float | None = Field(
        default=None, ge=0.1, description="Frames a second. Default: wait for the pipeline"
    )
    glint: bool = Field(default=False, description="Add a clipped highlight to an array's scene")


class SourceConfig(Section):
    genicam: GenICam | None = Field(default=None, description="A GenICam camera")
    files: Annotated[list[Location], BeforeValidator(_listed)] | None = Field(
        default=None, description="A file, folder or recording, or a list of them"
    )
    recording: Playback | None = Field(default=None, description="A recording, at its own pace")
    simulated: Simulated | None = Field(default=None, description="A simulated camera")

    @model_validator(mode="before")
    @classmethod
    def _spell_out(cls, values: Any) -> Any:
        """Allow `source: genicam`, a kind with nothing under it, and `recording: PATH`."""
        values = {_word(values): None} if isinstance(values, str) else values
        if not isinstance(values, dict) or len(values) != 1:
            raise ValueError(f"give exactly one of {', '.join(cls.model_fields)}")
        ((kind, options),) = values.items()
        if plain_key(kind) == "recording" and isinstance(options, str | Path):
            options = {"path": options}
        return {kind: {} if options is None else options}

    @property
    def is_live(self) -> bool:
        """Whether frames come at their own pace, and are dropped when the pipeline is busy."""
        return bool(self.genicam or self.recording or (self.simulated and self.simulated.fps))


class Output(Section):
    folder: Location = Field(
        default=Path("snapcube-output"),
        description="Holds cubes, recordings, snapshots, logs, class sets and references",
    )
    format: Annotated[Literal["hdr", "tif", "npz", "npy", "png"], Word] = Field(
        default="hdr", description="The cubes' format; `hdr` is ENVI"
    )
    save_every: int | None = Field(
        default=None, ge=0, description="Save every n-th cube. Default: 1 for `files`, else 0, none"
    )
    record: bool = Field(default=False, description="Record from the start")
    min_free_mb: float = Field(default=1000, ge=0, description="The room to leave on the disk")


class Analysis(Section):
    regions: dict[Annotated[str, BeforeValidator(str)], Rectangle] = Field(
        default={}, description="`x,y,width,height` by name. They are logged for every cube"
    )
    indices: Indices = Field(default=(), description="Names or expressions, to log in each region")
    classes: Location | None = Field(
        default=None, description="A saved class set, or a table of spectra"
    )

    @property
    def logged(self) -> Regions | None:
        return Regions(self.regions, self.indices) if self.regions else None

    @model_validator(mode="after")
    def _check_names(self) -> "Analysis":
        try:
            if self.logged is None and self.indices:
                raise ValueError("indices are logged in regions; name one or more")
        except SnapcubeError as error:
            raise ValueError(error) from error
        return self


class Server(Section):
    enabled: bool = Field(default=True, description="Serve the viewer, the API and the stream")
    host: str = Field(
        default="127.0.0.1", min_length=1, description="All but loopback need a token"
    )
    port: int = Field(default=DEFAULT_PORT, ge=0, le=65535, description="0 takes any free one")
    token: str | None = Field(
        default=None, repr=False, description="16 to 512 ASCII characters, without spaces"
    )
    token_file: Location | None = Field(default=None, description="A file that holds the token")
    certificate_file: Location | None = Field(
        default=None, description="A PEM certificate, with its chain. It turns TLS on"
    )
    key_file: Location | None = Field(
        default=None, description="Its PEM key. Default: in `certificate_file`"
    )
    allowed_hosts: Annotated[list[str], BeforeValidator(_listed)] = Field(
        default=[], description="More names for the server, without ports. They need a token"
    )
    max_clients: int = Field(default=16, ge=1, le=256, description="Streams and viewers together")

    @cached_property
    def tls(self) -> ssl.SSLContext | None:
        certificate = self.certificate_file
        return server_context(certificate, self.key_file) if certificate else None

    @model_validator(mode="after")
    def _load_certificate(self) -> "Server":
        if self.tls is None and self.key_file:
            raise ValueError("key_file needs its certificate_file")
        return self

    @model_validator(mode="after")
    def _settle_token(self) -> "Server":
        if self.token_file:
            if self.token:
                raise ValueError("give token or token_file, not both")
            try:
                with reading(self.token_file):
                    object.__setattr__(self, "token", read_text(self.token_file).strip())
            except SnapcubeError as error:
                raise ValueError(f"token_file: {error}") from error
        if self.token is not None and not re.fullmatch(r"[!-~]{16,512}", self.token):
            raise ValueError("the token must be 16 to 512 ASCII characters, without spaces")
        # Another name for a loopback server means a proxy, which opens it to others too.
        if self.token is None and (self.allowed_hosts or not _is_loopback(self.host)):
            raise ValueError(
                "other machines can reach this host or allowed_hosts; give a token or token_file"
            )
        return self


class Config(Section):
    camera: str | None = Field(
        default=None, description="A calibration file, or a simulated camera"
    )
    method: Annotated[Literal["linear", "tv", "network", "guided"], Word] | None = Field(
        default=None, description="Default: `network`, if the model suits the camera"
    )
    model: Location | None = Field(default=None, description="A model folder. Default: bundled")
    device: Annotated[Literal["auto", "cpu", "cuda"], Word] = Field(
        default="auto", description="Where to solve"
    )
    seed: int = Field(default=0, ge=0, description="Seeds the sampler and the simulated scene")
    refine_model: Location | None = Field(
        default=None,
        description="Refine's model. Default: `model`, with the bundled denoiser if it has none",
    )
    sampling: Annotated[Sampling, BeforeValidator(_sampling)] = Field(
        default=Sampling(), description="Options of `guided` and of Refine"
    )
    reflectance: bool = Field(default=False, description="Divide by the white reference")
    white_patch: WhitePatch | None = Field(
        default=None, description="`x,y,width,height` of a white surface in the cube, or `all`"
    )
    white_level: WhiteLevel = Field(default=1.0, description="That surface's reflectance")
    frames: int | None = Field(default=None, ge=1, description="Stop after capturing this many")
    source: SourceConfig = Field(description="Where frames come from: exactly one kind")
    analysis: Analysis = Field(default=Analysis(), description="Regions to log, and classes")
    output: Output = Field(default=Output(), description="What is saved, and where")
    server: Server = Field(default=Server(), description="The HTTP server")

    @property
    def save_every(self) -> int:
        """Which cubes are saved; 0 is none. By default, only files leave a cube each."""
        every = self.output.save_every
        return int(self.source.files is not None) if every is None else every

    @property
    def is_job(self) -> bool:
        """Whether there is a set amount of work, which stopping leaves undone."""
        return bool(self.source.files or self.frames)

    @field_validator("camera")
    @classmethod
    def _name_or_file(cls, camera: str) -> str:
        path, name = _beside_config(camera), camera.lower()
        return name if name in bundled_names() and not path.is_file() else str(path)


def load_config(path: str | Path) -> Config:
    """Relative paths in the file start from its folder."""
    path = Path(path)
    values = read_yaml(path)
    if not isinstance(values, dict):
        raise SnapcubeError(f"{path} holds no keys; start it with a line such as source: genicam")
    previous = _config_folder.set(path.absolute().parent)
    try:
        return validated(Config, values, path)
    finally:
        _config_folder.reset(previous)
