"""A model's scores before and after training, which also set the size of its uncertainty."""

from pathlib import Path

from snapcube.cameras import Camera, open_camera
from snapcube.evaluation import generated_scenes
from snapcube.models.folder import Model
from snapcube.pipeline import Pipeline
from snapcube_export.onnx.folder import amend_manifest
from snapcube_export.training.data.examples import Examples
from snapcube_export.training.run import Plan
from snapcube_export.training.scoring import Score, score

_GENERATED = 4
_DIGITS = 3  # of the angle


class Judge:
    """It scores on `validation`, else on what the plan holds out, else on generated scenes."""

    def __init__(self, plan: Plan, validation: Path | None) -> None:
        self._plan, self._camera = plan, open_camera(plan.camera)
        examples = plan.examples[1]
        if validation:
            examples = Examples.read(validation, self._camera, plan.unstated_nm)
        self._is_real = bool(examples.names)
        self._examples = (
            examples
            if self._is_real
            else Examples(generated_scenes(self._camera.optics, _GENERATED))
        )

    def before(self) -> str:
        self._before, line = self._score(self._camera, self._plan.start)
        return f"before: {line}"

    def after(self, camera: Camera) -> str:
        """Writes the scores into the model's manifest."""
        model, start = Model.open(self._plan.output), self._plan.start
        found, line = self._score(camera, model.folder)
        spreads = dict(Model.open(start).manifest.spreads) if start else {}
        # Generated scenes say less about real ones than the start knew.
        if self._is_real or not spreads:
            spreads[camera.optics.kind] = found.corrected(model.spread(camera.optics))
        scores = {"on": self._examples.names}
        scores |= {"before": _figures(self._before), "after": _figures(found)}
        amend_manifest(
            model, spreads=spreads, trained_on=model.manifest.trained_on | {"scores": scores}
        )
        before, after = (round(each.sam, _DIGITS) for each in (self._before, found))
        if after <= before:
            return f"after: {line}"
        remedy = "raise --keep, or train on more real scenes" if start else "train for longer"
        return (
            f"after: {line}\nthe spectral angle got WORSE, from {before:.3f} to {after:.3f}; if "
            f"the shape of spectra matters to you, do not use this model, but {remedy}"
        )

    def _score(self, camera: Camera, model: Path | None) -> tuple[Score, str]:
        examples = self._examples
        pipeline = Pipeline(camera if examples.pairs else camera.for_any_size(), None, model, "cpu")
        found = score(pipeline, examples)
        kind = "pairs" if examples.pairs else "scenes"
        which = f"{len(examples.names)} {'held-out' if self._is_real else 'generated'} {kind}"
        return found, f"{found.psnr:.2f} dB, SAM {found.sam:.3f} ({pipeline.method}, {which})"


def _figures(found: Score) -> dict[str, float]:
    return {"psnr": round(found.psnr, 2), "sam": round(found.sam, _DIGITS)}
