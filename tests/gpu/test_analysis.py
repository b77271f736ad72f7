"""Indices and classes on the GPU, against plain formulas."""

import numpy as np
import pytest

from analysis.cubes import angles, assert_labels, known_cube
from snapcube.analysis import ClassSet, spectral_angle


@pytest.mark.parametrize(("rank", "count"), [(12, 10), (16, 33), (17, 3)])
def test_classes_agree(cupy, rank, count):
    cube, bands = known_cube((19, 37), rank, on=cupy.asarray)
    classes = ClassSet.from_cube(cube, dict(enumerate(bands[:, 3, :count].T)), 30)
    labels, degrees = cube.classify(classes), angles(bands, classes.spectra)
    assert labels.dtype == np.int16 and len(np.unique(labels)) == count + 1
    assert_labels(labels, degrees, 30, cube.valid)
    np.testing.assert_array_equal(classes.of(cube, "3,2,9,5"), labels[2:7, 3:12])
    angle = spectral_angle(cube, classes.spectra[0])
    np.testing.assert_allclose(angle[1:], degrees[0, 1:], atol=0.05)


@pytest.mark.parametrize("text", ["NDVI", "max(R500:600, 0.3) / log10(min(R650:700)) + R505^2"])
def test_indices_agree(cupy, text):
    there, here = (known_cube(on=on)[0].index(text) for on in (cupy.asarray, np.asarray))
    np.testing.assert_allclose(there, here, rtol=1e-3, atol=1e-5)
