import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from snapcube.core.errors import SnapcubeError
from snapcube.frontend import Region
from snapcube.service.config import load_config

FULL = """\
camera: mine.calib
method: Guided
sampling: {steps: 8}
reflectance: yes
white_patch: 4, 6, 32, 16
source:
  genicam:
    serial: 0123
    exposure_us: 5e3
    trigger: off
    region: {width: 64, height: 48}
    nodes: {BlackLevel: 8}
output:
  folder: 2027
  format: .TIF
server:
"""
LAUGHS = "a0: &a0 [ha]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(20))


def load(folder, text, encoding="utf-8"):
    (folder / "config.yaml").write_bytes(text.encode(encoding))
    return load_config(folder / "config.yaml")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_values_mean_what_was_typed(tmp_path, encoding):
    config = load(tmp_path, FULL.replace("\n", "\r\n"), encoding)
    assert (config.camera, config.method) == (str(tmp_path / "mine.calib"), "guided")
    assert (config.sampling.steps, config.reflectance) == (8, True)
    assert config.white_patch == Region(4, 6, 32, 16)
    camera = config.source.genicam
    assert (camera.serial, camera.settings.exposure_us, camera.trigger) == ("0123", 5000, "off")
    assert (config.output.folder, config.output.format) == (tmp_path / "2027", "tif")
    assert (config.server.host, config.server.token) == ("127.0.0.1", None)


@pytest.mark.parametrize(
    "retype",
    [
        lambda text: re.sub(r"(?<![{\w])\w+:|width:|steps:", lambda key: key[0].upper(), text),
        lambda text: text.replace("_", "-"),
        lambda text: text.replace("_", " "),
        lambda text: text.replace("  ", "\t"),
        lambda text: text.replace(": ", ":\t").replace("\n", "\t# it's so\n\n"),
        lambda text: text.replace(" ", "\xa0"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.replace("{width: 64, height: 48}", "0, 0, 64, 48"),
        lambda text: text.replace("{steps: 8}", "{<<: &fast {steps: 8}}"),
        lambda text: "method:\n" + text,
        *(
            lambda text, typed=typed: text.replace("5e3", typed)
            for typed in ("5000,0", "5 ms", "5000µs", "0,005 s", "5_000")
        ),
    ],
)
def test_another_way_of_typing_gives_the_same_config(tmp_path, retype):
    assert retype(FULL) != FULL
    assert load(tmp_path, retype(FULL)) == load(tmp_path, FULL)


def test_text_is_kept_as_it_was_typed(tmp_path):
    text = 'source: {genicam: {serial: "a\tb", nodes: {Gain: 1}}}\noutput: {folder: Küche 1}'
    config = load(tmp_path, text + "\nwhite_level: 90 %", "cp1252")
    assert (config.source.genicam.serial, list(config.source.genicam.nodes)) == ("a\tb", ["Gain"])
    assert (config.output.folder.name, config.white_level) == ("Küche 1", 0.9)


def test_short_forms(tmp_path):
    assert load(tmp_path, "source: GenICam").source.is_live
    assert load(tmp_path, "camera: Array\nsource:\n  simulated:").camera == "array"
    assert load(tmp_path, "source: {simulated: {size: 64x32}}").source.simulated.size == (64, 32)
    assert load(tmp_path, "source: {files: a}").source.files == [tmp_path / "a"]
    assert load(tmp_path, "source: {recording: /r}").source.recording.path.as_posix() == "/r"
    for patch in ("[1, 2, 3, 4]", "{y: 2, x: 1, width: 3, height: 4}"):
        config = load(tmp_path, f"source: genicam\nwhite_patch: {patch}")
        assert config.white_patch == Region(1, 2, 3, 4)
    assert load(tmp_path, "source: genicam\nwhite_patch: All").white_patch == "all"
    (tmp_path / "token").write_text("0123456789abcdef\n")
    config = load(tmp_path, "source: genicam\nserver: {host: 0.0.0.0, token_file: token}")
    assert config.server.token == "0123456789abcdef"
    assert "0123456789abcdef" not in repr(config)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds no keys"),
        ("camera: array", "the key source is missing"),
        ("source: webcam", "unknown key source.webcam"),
        ("source: {files: a, simulated: }", "source: give exactly one of"),
        ("source: {files: }", "source.files"),
        ("source: {genicam: {exposure: 5}}", "unknown key source.genicam.exposure;"),
        ("source: {genicam: {exposure_us: -1}}", "source.genicam.exposure_us: .* greater than 0"),
        ("source: genicam\nmetod:", "unknown key metod"),
        ("source: genicam\nmethod: best", "method: .*'linear'"),
        ("source: genicam\nsampling: {steps: 0}", "sampling.steps"),
        ("source: genicam\nwhite_patch: 1,2,3", "white_patch: cannot read"),
        ("source: genicam\noutput: here", "output: give keys under it, out of folder"),
        ("source: genicam\nserver: {host: 0.0.0.0}", "server: .* token"),
        ("source: genicam\nserver: {allowed_hosts: cam.example}", "server: .* token"),
        ("source: genicam\nserver: {token: short}", "server: the token must be 16"),
        ("source: genicam\nserver: {token_file: none}", "server: token_file: cannot read"),
        ("source: genicam\nserver: {key_file: a}", "key_file needs its certificate_file"),
        ("source: genicam\nserver: {certificate_file: a}", "certificate_file: cannot read"),
        ("source: genicam\nanalysis: {indices: NDVI}", "indices are logged in regions"),
        ("source: genicam\nanalysis: {indices: [NDIV]}", "analysis.indices: .*NDVI"),
        ("source: genicam\nanalysis: {regions: {a: 1}}", "analysis.regions.a: cannot read"),
        ("source: genicam\nseed: 1\nseed: 2", "line 3: the key seed appears twice"),
        ("source: genicam\nseed: 1\nSeed: 2", "line 3: the key seed appears twice"),
        ("source: genicam\nwhite_level: 1\nwhite-level: 1", "white_level appears twice"),
        ("source:\n  genicam:\n\tserial: 1", "line 3: .* indent with spaces"),
        ("My camera\nsource: genicam", "line 2: .* start a title with #"),
        ("source: genicam\nport: 80", r"unknown key port; did you mean server\.port"),
        ("source: {genicam: {gain: 5}}", r"did you mean source\.genicam\.gain_db"),
        ("source: genicam\nzzz: 1", "check its spelling"),
        ("source:\n genicam:\n  exposure_us: 10,000", "10,000 may mark decimals or thousands"),
        ("source:\n genicam:\n  exposure_us: 10 dB", "exposure_us: .* valid number"),
        ("source: &a {files: *a}", "alias lies inside its own anchor"),
        pytest.param(LAUGHS, "aliases expand past 256 KiB", id="aliases"),
        pytest.param("source: " + "[" * 5000, "nests over 32 deep", id="deep"),
        pytest.param("".join(f"k{n}: 1\n" for n in range(99)), "and 95 more$", id="many"),
        ("source: !!python/object/apply:os.getcwd []", "line 1"),
        pytest.param("#" * 70_000, "over 64 KiB", id="huge"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, message):
    with pytest.raises(SnapcubeError, match=message):
        load(tmp_path, text)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.integers(0, len(FULL)), st.integers(0, 6), st.text(":-[]{}\n '\"&*!~0a\0é", max_size=4))
def test_any_slip_gives_a_config_or_one_line(tmp_path_factory, at, cut, typed):
    folder = tmp_path_factory.getbasetemp()
    try:
        config = load(folder, FULL[:at] + typed + FULL[at + cut :])
    except SnapcubeError as error:
        assert str(folder) in str(error) and "\n" not in str(error)
    else:
        assert config.source.genicam
