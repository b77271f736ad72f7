import numpy as np
import pytest

from calib.optical_bench import colour_checker, write_table
from calib.pairs.studio import LAMP, error_of, photograph, pipeline_for, save_pair
from snapcube import SnapcubeError
from snapcube_calib.pairs import read_pairs
from truth import NM

PAINTS = np.linspace(0.2, 0.9, 6)[:, None] * np.linspace(1, 0.5, len(NM))


def read(folder, description, camera="rgb"):
    (folder / "pair.yaml").write_text(description)
    (pair,) = read_pairs(folder, pipeline_for(camera)).values()
    return pair


def test_a_mirrored_colorchecker_is_found_under_an_unknown_light(tmp_path):
    truth = colour_checker(160, 20)[0][:, :, ::-1] * LAMP[:, None, None]
    pair = read(save_pair(tmp_path, photograph("rgb", truth)), "Chart: colour checker")
    assert np.unique(truth[:, pair.scored], axis=1).shape[1] == 24 and pair.scored.sum() > 24 * 40
    assert error_of(pair, truth) < 0.06


@pytest.fixture
def own_chart(tmp_path):
    """Three columns and two rows of one hue. Returns the truth."""
    truth = (PAINTS * LAMP).T.reshape(-1, 2, 3).repeat(32, 1).repeat(32, 2).astype(np.float32)
    write_table(save_pair(tmp_path, photograph("rgb", truth)) / "chart.csv", NM, *PAINTS)
    write_table(tmp_path / "light.csv", NM, LAMP)
    return truth


CORNERS = "patches: 3x2\ncorners: [[16, 16], [80, 16], [80, 48], [16, 48]]"


def test_any_chart_is_placed_by_its_corners(tmp_path, own_chart):
    pair = read(tmp_path, CORNERS)
    assert error_of(pair, own_chart) < 0.01
    assert pair.scored[16::32, 16::32].all() and not pair.scored[:, 26:38].any()


@pytest.mark.parametrize(
    ("description", "message"),
    [
        ("", "6 spectra for 6×4 patches"),
        ("patches: 3x2", "give corners"),
        (CORNERS.replace("80", "160"), "outside the 96×64 cube"),
        ("patches: 3x2\ncorners: [[80, 48], [16, 48], [16, 16], [80, 16]]", "a chart's order"),
        ("patches: 3x2\ncorners: [[16, 16], [80, 48], [80, 16], [16, 48]]", "go around the chart"),
    ],
)
def test_a_chart_that_is_misplaced_is_refused(tmp_path, own_chart, description, message):
    with pytest.raises(SnapcubeError, match=message):
        read(tmp_path, description)


def test_a_light_that_the_camera_cannot_see_is_asked_for(tmp_path, own_chart):
    np.save(tmp_path / "frame.npy", photograph("lens", own_chart))
    (tmp_path / "light.csv").unlink()
    with pytest.raises(SnapcubeError, match=r"too few colours.*light\.csv"):
        read(tmp_path, CORNERS, "lens")
    truth = read(tmp_path, CORNERS + "\nlight: 2856 K", "lens").truth[:, 16, 16] / PAINTS[0]
    assert truth[-1] / truth[0] == pytest.approx(198.26 / 14.708, rel=0.01)  # CIE's table of A
