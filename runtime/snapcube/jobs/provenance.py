"""What a cube was made from, and how. A job that resumes compares it with its own."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from importlib.metadata import version
from typing import Any, TypeAlias

import numpy as np

from snapcube.core.frame import Frame
from snapcube.pipeline import Pipeline

Provenance: TypeAlias = dict[str, Any]  # a cube's info["made_with"]

HASH_DIGITS = 32


def frame_provenance(frame: Frame, is_recorded: bool = False) -> Provenance:
    """It is of the frame as read, so it stays true whatever happens to the file meanwhile."""
    # A loose file's frames are numbered and timed by the job that reads them.
    ignored = {"raw", "name", "truth", *(() if is_recorded else ("index", "timestamp"))}
    facts = {name: value for name, value in vars(frame).items() if name not in ignored}
    exposure = {name: facts.pop(name) for name in ("exposure_us", "gain_db")}
    digest = hashlib.sha256(repr((frame.raw.shape, frame.raw.dtype.str, facts)).encode())
    digest.update(np.ascontiguousarray(frame.raw).data)
    return {"input": digest.hexdigest()[:HASH_DIGITS], **exposure}


def hashed(frames: Iterable[Frame], digest: "hashlib._Hash") -> Iterator[Frame]:
    """Adds each of a reference's frames to `digest` as it passes."""
    for frame in frames:
        digest.update(json.dumps(frame_provenance(frame)).encode())
        yield frame


def pipeline_provenance(pipeline: Pipeline) -> Provenance:
    """All that a new pipeline does to a frame, but for its device's rounding."""
    camera, choice = pipeline.camera, pipeline.choice
    sampling = {"seed": choice.seed} | choice.sampling.model_dump()
    sampling |= {"second_model": choice.partner.fingerprint} if choice.partner else {}
    return {
        "version": version("snapcube"),
        "camera": (camera.calibration() if camera.has_sensor else camera.optics).fingerprint,
        "method": choice.method,
        "model": choice.model.fingerprint if choice.model else None,
        "quantity": "reflectance" if pipeline.reflectance else "radiance",
        **(sampling if choice.method == "guided" else {}),
    }
