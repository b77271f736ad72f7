import re
from pathlib import Path

import array_api_strict
import numpy as np
import pytest
import spectral
from hypothesis import given, settings
from hypothesis import strategies as st

from analysis.cubes import NM, at, known_cube
from snapcube import Cube, SnapcubeError
from snapcube.analysis import INDICES, Index

CUBE, BANDS = known_cube()


def r(nm):
    return at(BANDS, nm)


def over(first, last):
    return BANDS[(first <= NM) & (last >= NM)]


def nd(one, other):
    return (r(one) - r(other)) / (r(one) + r(other))


def assert_map(values, formula):
    with np.errstate(all="ignore"):
        expected = formula()
    expected = np.where(np.isfinite(expected) & CUBE.valid, expected, np.nan)
    assert values.dtype == np.float32 and np.isfinite(expected).mean() > 0.3
    np.testing.assert_allclose(values, expected, rtol=2e-3, atol=1e-5)


PUBLISHED = {
    "NDVI": lambda: nd(800, 670),
    "NDRE": lambda: nd(790, 720),
    "GNDVI": lambda: nd(800, 550),
    "NDVI705": lambda: nd(750, 705),
    "SR": lambda: r(800) / r(670),
    "SAVI": lambda: (1 + 0.5) * (r(800) - r(670)) / (r(800) + r(670) + 0.5),
    "OSAVI": lambda: (1 + 0.16) * (r(800) - r(670)) / (r(800) + r(670) + 0.16),
    "EVI": lambda: 2.5 * (r(800) - r(670)) / (1 + r(800) + 6 * r(670) - 7.5 * r(480)),
    "REP": lambda: 700 + 40 * ((r(670) + r(780)) / 2 - r(700)) / (r(740) - r(700)),
    "MTCI": lambda: (r(753.75) - r(708.75)) / (r(708.75) - r(681.25)),
    "PSRI": lambda: (r(678) - r(500)) / r(750),
    "SIPI": lambda: (r(800) - r(445)) / (r(800) - r(680)),
    "WI": lambda: r(900) / r(970),
    "PRI": lambda: nd(531, 570),
    "MCARI": lambda: ((r(700) - r(670)) - 0.2 * (r(700) - r(550))) * (r(700) / r(670)),
    "NPCI": lambda: nd(680, 430),
    "ARI": lambda: 1 / r(550) - 1 / r(700),
    "CRI": lambda: 1 / r(510) - 1 / r(550),
    "VARI": lambda: (r(550) - r(670)) / (r(550) + r(670) - r(480)),
    "GLI": lambda: (2 * r(530) - r(670) - r(480)) / (2 * r(530) + r(670) + r(480)),
}


@pytest.mark.parametrize("name", INDICES)
def test_a_published_index_is_its_formula_by_name_or_title(name):
    assert_map(CUBE.index(name.lower()), PUBLISHED[name])
    assert Index.parse(INDICES[name].title) is INDICES[name]
    assert INDICES[name].source[-4:].isdigit()
    assert "data" not in vars(CUBE), "the bands were never expanded"


def test_the_manual_lists_each_index_as_it_is():
    page = (Path(__file__).parents[2] / "docs/analysis.md").read_text("utf-8")
    for index in INDICES.values():
        assert re.search(
            rf"`{index.name}` .* `{re.escape(index.expression)}` . {index.source}", page
        )


def test_ndvi_agrees_with_spectral_python():
    red, infrared = np.searchsorted(NM, [670, 800]).tolist()
    assert_map(CUBE.index("NDVI"), lambda: spectral.ndvi(BANDS.transpose(1, 2, 0), red, infrared))


def test_the_red_edge_of_a_ramp_is_its_middle():
    ramp = np.interp(NM, [690, 754], [0.05, 0.5])[:, None, None]
    edge = Cube.from_bands(ramp, NM, "reflectance").index("red edge position")
    assert edge[0, 0] == pytest.approx(722, abs=0.01)


EXPRESSIONS = {
    "(R800 − r670) ÷ (R[800] + R_670)": lambda: nd(800, 670),
    "R(805.5) × 2 - R 670 nm": lambda: 2 * r(805.5) - r(670),
    "R750:800 / R[640 : 680]": lambda: over(750, 800).mean(0) / over(640, 680).mean(0),
    "max(R500:600) - min(R[650:700])": lambda: over(500, 600).max(0) - over(650, 700).min(0),
    "mean(R800:R750) + R652:656": lambda: over(750, 800).mean(0) + r(654),
    "-R500^2 + +2**R600 - 1e-1": lambda: -(r(500) ** 2) + 2 ** r(600) - 0.1,
    "sqrt(R800 - R670)": lambda: np.sqrt(r(800) - r(670)),
    "log10(1 / R550) + LN(R400) * exp(R1000)": lambda: (
        np.log10(1 / r(550)) + np.log(r(400)) * np.exp(r(1000))
    ),
    "max(0.2, abs(R500 - R600), R700) * sqrt(4)": lambda: (
        2 * np.maximum(np.maximum(abs(r(500) - r(600)), r(700)), 0.2)
    ),
    "mean(R500, R600, 1) - min(R450,0.3)": lambda: (r(500) + r(600) + 1) / 3 - r(450).clip(0, 0.3),
    "mine = MCARI / osavi": lambda: PUBLISHED["MCARI"]() / PUBLISHED["OSAVI"](),
    "R400": lambda: r(400),
}


@pytest.mark.parametrize("text", EXPRESSIONS)
@pytest.mark.filterwarnings("ignore::RuntimeWarning:array_api_strict")
def test_an_expression_is_its_formula_in_any_array_library(text):
    assert_map(CUBE.index(text), EXPRESSIONS[text])
    assert_map(known_cube(on=array_api_strict.asarray)[0].index(text), EXPRESSIONS[text])


def test_a_large_cube_a_region_and_a_files_bands_give_the_same_map():
    cube, bands = known_cube((150, 131))
    whole = cube.index("R803 - R600:700")
    expected = 0.7 * bands[40] + 0.3 * bands[41] - bands[20:31].mean(0)
    np.testing.assert_allclose(whole[1:], expected[1:], atol=1e-6)
    from_file = Cube.from_bands(bands, NM, valid=cube.valid)
    part = Index.parse("R803 - R600:700").of(from_file, "5,0,20,9")
    np.testing.assert_allclose(part, whole[:9, 5:25], atol=1e-6)


@pytest.mark.parametrize(
    ("text", "facts", "cause"),
    [
        ("NDVI", {"nm": NM[:31]}, "NDVI needs 800 nm, outside this cube's 400 to 700 nm"),
        ("q = R390:420", {}, "q needs 390 to 420 nm, outside"),
        ("NDRE", {"quantity": "radiance"}, "NDRE needs reflectance.*set its quantity"),
        ("PRI", {"quantity": "radiance", "info": {"method": "tv"}}, "take a white"),
        ("2 * pri", {"quantity": "radiance"}, "2 \\* pri needs reflectance"),
        ("NDVI = R840 / R670", {"quantity": "radiance"}, "NDVI needs reflectance"),
        ("NDVI", {"info": {"unlit_bands_nm": [790.0, 800.0]}}, "NDVI needs 800 nm, which the lamp"),
        ("WI", {"info": {"unknown_bands_nm": [970.0]}}, "WI needs 970 nm, which the model"),
        ("NDVI", {"nm": np.array([475, 560, 668, 717, 840])}, "nearest band is at 840 nm"),
    ],
)
def test_an_index_that_a_cube_cannot_give_is_refused_by_name(text, facts, cause):
    cube, _ = known_cube(**facts)
    with pytest.raises(SnapcubeError, match=cause) as refusal:
        cube.index(text)
    objection = Index.parse(text).objection(cube.wavelengths_nm, cube.quantity, cube.info)
    assert objection == str(refusal.value)


def test_an_expression_may_be_of_radiance():
    cube, _ = known_cube(quantity="radiance", info={"unlit_bands_nm": [400.0]})
    assert Index.parse("R400:500").objection(NM, "radiance", cube.info) is None
    assert_map(cube.index("R800 / R670"), PUBLISHED["SR"])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("NVDI", "did you mean NDVI"),
        ("R750-800", "R750:800 for a range"),
        ("R[750 - 800] / R670", "R750:800 for a range"),
        ("R800 * 0,5", "0,5 with a point"),
        ("max(R800 * 0,5)", "0,5 with a point"),
        ("max(R800,5, R700)", "with a point"),
        ("800 / 670", "names no band"),
        ("(R800 - R670", "brackets"),
        ("2 R800", "between values"),
        ("2R800", "between values"),
        ("R800(R670)", "between values"),
        ("", "between values"),
        ("sqrt(R800, R670)", "one value"),
        ("max(R800 + 1)", "a range or several"),
        ("R800 * 9^9^9^9", "too large"),
        ("R800 + 1/0", "not defined"),
        ("R800 // 2", "between values"),
        ("R800.real", "between values"),
        ("R800 > 1", "does not belong"),
        ("open('made', 'w')", "does not belong"),
        ("exit(R800)", "no index, band or function"),
        ("-" * 390 + "R800", "over 200 terms"),
        ("(" * 198 + "R800", "brackets"),
        ("R800+" * 1000, "over 400 characters"),
        (800, "a name or an expression"),
    ],
)
def test_what_is_no_expression_is_refused_with_its_cause(text, cause):
    with pytest.raises(SnapcubeError, match=cause):
        CUBE.index(text)


PIECES = [*"()[]+-*/^,.:= e_jx0", "R500", "R600:700", "2", "1.5", "max", "sqrt", "pri", "if", "é"]


@given(st.lists(st.sampled_from(PIECES), max_size=7).map("".join))
@settings(max_examples=150, derandomize=True, deadline=None)
@pytest.mark.filterwarnings("error")
def test_any_text_gives_a_map_or_a_refusal(text):
    try:
        values = CUBE.index(text)
    except SnapcubeError as error:
        assert "\n" not in str(error)
    else:
        assert np.isnan(values[0]).all() and not np.isinf(values).any()
