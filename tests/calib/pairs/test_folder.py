import numpy as np
import pytest

from calib.pairs.studio import pipeline_for
from snapcube import SnapcubeError
from snapcube_calib.pairs import pair_folders, read_pairs


def touch(folder, names):
    for name in names.split():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        np.save(folder / name, np.ones((3, 4, 4))) if ".npy" in name else (folder / name).touch()


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ("leaf.npy", "holds no pairs"),
        ("frame.npy reference.npy", "no truth; name the reference cube"),
        ("a/frame.npy a/radiance.npy b/radiance.npy", "b: it has no frame"),
        ("frames/1.npy reflectance/scan.npy chart.csv", "both scan.npy and a chart"),
        ("Frame.npy radiance.npy light.csv", "already holds the light"),
    ],
)
def test_a_folder_that_is_not_a_pair_is_refused_before_any_work(tmp_path, names, message):
    touch(tmp_path, names)
    with pytest.raises(SnapcubeError, match=message):
        read_pairs(tmp_path, pipeline_for("rgb"))


def test_a_folder_of_cubes_is_not_taken_for_pairs(tmp_path):
    touch(tmp_path, "frame_1.npy frame_2.npy scans/reflectance.npy")
    assert pair_folders(tmp_path) == []
