"""`snapcube build`"""

from typing import Annotated, Any

from typer import Option

from snapcube.commands import options


def build(
    camera: options.Camera = "array",
    method: Annotated[
        str | None, Option("--method", "-m", help="network or guided. Default: both.")
    ] = None,
    model: options.Model = None,
    size: options.Size = None,
    samples: options.Samples = None,
    stride: options.Stride = None,
) -> None:
    """Build and check this GPU's TensorRT engines, so that no frame has to wait for them."""
    from snapcube.cameras import open_camera
    from snapcube.core.errors import SnapcubeError
    from snapcube.devices import gpu_engine, open_cuda
    from snapcube.engines.cache import cache_folder
    from snapcube.models.folder import SHARED_DENOISER, Model
    from snapcube.pipeline import Pipeline

    shape, opened = options.frame_shape(size), open_camera(camera)
    if shape is None and not opened.has_sensor:
        raise SnapcubeError(f"{camera} has no sensor to take a size from; give the views' --size")
    device = open_cuda()
    try:
        gpu_engine("TensorRT")
    except SnapcubeError as error:
        raise SnapcubeError(
            f"TensorRT does not load ({error}), and no other engine needs building; "
            "install it as docs/gpu.md says"
        ) from error
    chosen = Model.open(model) if model else Model.bundled(opened.optics.default_model)
    shared = Model.bundled(SHARED_DENOISER)
    denoiser = chosen and chosen.manifest.denoiser
    if not denoiser and shared and not shared.incompatibility(opened.optics):
        denoiser = shared.manifest.denoiser
    runs = _runs(chosen.manifest.network, denoiser, method, samples, stride) if chosen else {}
    if not runs:
        raise SnapcubeError("there is no network to build; name a model and a method that has one")
    for label, settings in runs.items():
        pipeline = Pipeline(opened, model=model, device=device, **settings)
        pipeline.warm_up(shape)
        print(f"{label}: ready, and checked against the CPU", flush=True)
    print(f"the engines are in {cache_folder()}")


def _runs(
    network: Any, denoiser: Any, method: str | None, samples: int | None, stride: int | None
) -> dict[str, dict[str, Any]]:
    """The settings of a pipeline that use each graph."""
    runs: dict[str, dict[str, Any]] = {}
    if network:
        runs[network.graph] = {"method": "network"}
    if denoiser:
        guided = {"method": "guided", "samples": samples, "stride": stride}
        runs[denoiser.graph] = guided
        if denoiser.vjp_graph:
            runs[denoiser.vjp_graph] = guided | {"guidance": "gradient"}
    return {graph: run for graph, run in runs.items() if method in (None, run["method"])}
