"""`snapcube run`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def run(
    config: Annotated[Path, Argument(metavar="CONFIG.yaml", help="See docs/config.md.")],
    check: Annotated[
        bool, Option("--check", help="Check the config, calibration and model, then exit.")
    ] = False,
) -> None:
    """Capture and reconstruct, and serve the viewer and the stream. Ctrl-C stops it."""
    from snapcube.service.config import load_config

    settings = load_config(config)  # before the slow imports, so that a mistake shows at once
    if check:
        from snapcube.service.loop.active_calibration import ActiveCalibration
        from snapcube.service.loop.configured import configured_classes
        from snapcube.service.loop.kept_references import state_folder

        ActiveCalibration(settings, state_folder(config), None, lambda _done: None)
        configured_classes(settings)
        print(f"{config} is in order")
        return
    from snapcube.service.running import run_service
    from snapcube.service.systemd import set_up_logging

    set_up_logging()
    run_service(settings, config)
