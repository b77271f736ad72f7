"""`snapcube demo`"""

from pathlib import Path
from typing import Annotated

from typer import Option

from snapcube.commands import options


def demo(
    camera: options.Camera = "array",
    method: options.Method = None,
    model: options.Model = None,
    device: options.Device = "auto",
    seed: options.Seed = 0,
    size: Annotated[
        str | None, Option(help="The raw frame, such as 2048 or 1920x1200. Default: a small one.")
    ] = None,
    seconds: Annotated[float, Option(min=0, max=86400, help="How long to measure.")] = 5,
    output: Annotated[
        Path, Option("--output", "-o", help="A folder. If a demo is in it, a number is added.")
    ] = Path("snapcube-demo"),
    serve: Annotated[bool, Option("--serve", help="Keep the viewer running until Ctrl-C.")] = False,
    port: Annotated[
        int | None, Option(help="The viewer's port. Default: 8642, or any if that is taken.")
    ] = None,
) -> None:
    """Stream a simulated camera, and leave a cube and a picture of its spectra."""
    from snapcube.service.demo import run_demo

    settings = {"camera": camera, "method": method, "model": model, "device": device, "seed": seed}
    run_demo(settings, size, seconds, output, serve, port)
