import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from snapcube.config import load_config
from snapcube.errors import SnapcubeError
from snapcube.frontend import Region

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


def test_short_forms(tmp_path):
    assert load(tmp_path, "source: GenICam").source.is_live
    assert load(tmp_path, "camera: Array\nsource:\n  simulated:").camera == "array"
    assert load(tmp_path, "source: {simulated: {size: 64x32}}").source.simulated.size == (64, 32)
    assert load(tmp_path, "source: {files: a}").source.files == [tmp_path / "a"]
    assert load(tmp_path, "source: {recording: /r}").source.recording.path.as_posix() == "/r"
    for patch in ("[1, 2, 3, 4]", "{y: 2, x: 1, width: 3, height: 4}"):
        config = load(tmp_path, f"source: genicam\nwhite_patch: {patch}")
        assert config.white_patch == Region(1, 2, 3, 4)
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
        ("source: genicam\nseed: 1\nseed: 2", "line 3: the key seed appears twice"),
        ("source:\n\tgenicam:", "line 2: .* indent with spaces"),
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
        assert str(folder) in str(error)
    else:
        assert config.source.genicam
