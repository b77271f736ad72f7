"""From a white reference to indices, classes and a log; and saved work, over TLS."""

import re
import zipfile

import numpy as np
import pytest

from service.harness import certificate_in, infrared_camera, wait_until
from snapcube import Pipeline
from snapcube.analysis import ClassSet
from snapcube.formats.recordings import recorded_calibration
from snapcube.sources.files import FileSource

from .tab import LIVE, expect, rows_of

TOKEN = "a+b&" * 4


def test_from_a_white_to_an_ndvi_map_and_its_log(visit, serve, tmp_path):
    service, cubes = serve(camera=infrared_camera(tmp_path), source={"simulated": {"fps": 3}}), {}
    service.loop.on_result.append(lambda new: cubes.update({new.cube.info["frame"]: new.cube}))
    tab = visit(service)

    def ndvi(frame):
        bands = cubes[int(frame)].data
        red, infrared = (bands[12] + bands[13]) / 2, bands[19]  # 670 and 800 nm
        return (infrared - red) / (infrared + red)

    tab.choose("index")
    tab.says("#note", "NDVI needs reflectance")
    tab.take_white(service)
    tab.press("#reflectance").says("#hint", "Rouse")
    tab.open_panel("log")
    tab.pick(30, 30, 8, 6, "@leaf <b id=injected>")
    tab.press("#log").says("#latest", "@leaf <b id=injected>")
    tab.says("#log-note", re.compile(r"^([2-9]|\d\d+) frames"))
    tab.press("#log").press("#freeze").settled().point(33, 35)
    assert tab.numbers("#readout")[2] == pytest.approx(ndvi(tab.frame)[35, 33], abs=1e-3)
    for typed, words in [("R1000 / R800", "outside this cube"), ("open('x')", "Cannot read")]:
        tab.enter("#index", typed)
        tab.says("#note", words)

    tab.open_panel("saved")
    rows = rows_of(tab.download("#saved a").path())
    assert {row["region"] for row in rows} == {"card", "'@leaf <b id=injected>"}
    assert len({row["frame"] for row in rows}) > 1
    for row in rows[1::2]:
        valid = cubes[int(row["frame"])].valid[30:36, 30:38]
        expected = ndvi(row["frame"])[30:36, 30:38][valid].mean()
        assert float(row["NDVI"]) == pytest.approx(expected, abs=1e-4)
    assert not tab["#injected"].count()


def test_classes_are_marked_or_loaded_and_saved(visit, serve, tmp_path):
    service = serve(frames=1)
    tab = visit(service)
    cube = service.loop.result.cube
    tab.choose("classes")
    tab.says("#note", "Drag over an example")
    tab.press("#mark-classes").says("#toast", "drag on the picture first")
    tab.pick(13, 13, 6, 6, "<b id=injected>")
    tab.pick(40, 30, 5, 5, "other")
    tab.press("#mark-classes").says("#areas", "none of them")
    tab.enter("#class-angle", "7,5")
    windows = np.s_[13:19, 13:19], np.s_[30:35, 40:45]
    examples = np.stack([np.moveaxis(cube.data, 0, 2)[w][cube.valid[w]].mean(0) for w in windows])
    cosines = np.tensordot(examples / np.linalg.norm(examples, axis=1)[:, None], cube.data, 1)
    is_near = cosines.max(0) > np.cos(np.radians(7.5)) * np.linalg.norm(cube.data, axis=0)
    labels = np.where(cube.valid, np.where(is_near, cosines.argmax(0), 2), 3)
    areas = [str(count) for count in np.bincount(labels.flat, minlength=4)]
    expect(tab["#areas td:last-child"]).to_have_text(areas)
    colours = np.array([(86, 180, 233), (255, 138, 61), (0, 0, 0), (72, 72, 72)])
    np.testing.assert_array_equal(tab.pixels(), colours[labels])
    tab.point(15, 15)
    tab.says("#readout", "class <b id=injected>")
    tab.press("#save-classes").says("#toast", "Saved")

    def load(text):
        file = {"name": "mine.csv", "mimeType": "text/csv", "buffer": text.encode()}
        tab["#class-table"].set_input_files(file)

    load("no numbers")
    tab.says("#toast", re.compile("mine.csv", re.IGNORECASE))
    load("Radiance\nnm;flat;red\n" + "".join(f"{nm};1;0,{nm}\n" for nm in range(400, 701)))
    expect(tab["#areas td:first-child"]).to_have_text(["flat", "red", "none of them", "not valid"])
    tab.press("#clear-classes").says("#note", "Drag over")

    tab.open_panel("saved")
    saved = ClassSet.load(tab.download("#saved a").path())
    np.testing.assert_array_equal(saved.of(cube), np.where(labels < 2, labels, -1))
    tab.press("#saved button")
    expect(tab["#areas td:last-child"]).to_have_text(areas)

    tab.press("#snapshot").open_panel("saved")
    tab.press("#saved button:text('Open')").says("#replayed", "Snapshot")
    np.testing.assert_array_equal(tab.settled().pixels(), colours[labels])
    assert not tab["#injected"].count()


def test_saved_work_is_listed_fetched_and_replayed_behind_tls_and_a_token(visit, serve, tmp_path):
    service = serve(**LIVE, server={"token": TOKEN, **certificate_in(tmp_path)})
    tab, recorder = visit(service, waits=False), service.loop.recorder
    assert tab.page.url.startswith("https://")
    expect(tab["#token"]).to_be_visible()
    expect(tab["#wrong-token"]).to_be_hidden()
    tab.enter("#token", "not the tøken")
    expect(tab["#wrong-token"]).to_be_visible()
    tab.enter("#token", TOKEN)
    tab.settled().press("#record").says("#activity", "recordings")
    tab.take_white(service)
    tab.says("#activity", "part 2 of the recording, split because the references")
    wait_until(lambda: recorder.recording.frames > 2)
    service.loop.stop()
    first, second = sorted(tmp_path.glob("out/recordings/*"))
    files = [path for path in second.rglob("*") if path.is_file()]

    tab.open_panel("saved")
    newer, older = "#saved li:nth-child(1)", "#saved li:nth-child(2)"
    size = sum(path.stat().st_size for path in files)
    tab.says(newer, f"{len(files) - 2} frames · {size / 1e3:.3g} kB")
    tab.says(newer, f"Split from {first.name}, because the references")
    tab.says(older, f"It goes on in {second.name}")
    download = tab.download(f"{newer} a")
    assert "a+b" not in download.url and "token" not in download.url
    with zipfile.ZipFile(download.path()) as archive:
        held = {name: archive.read(name) for name in archive.namelist()}
    assert held == {str(path.relative_to(second.parent)): path.read_bytes() for path in files}

    frames = list(FileSource(second))
    tab.press(f"{newer} button").says("#health", "Replay")
    tab.says("#position", f"1 of {len(frames)}")
    tab["#scrubber"].fill("1")
    tab.open_panel("spectra")
    tab.choose("band")
    for quantity in "reflectance", "radiance":
        tab.press(f"#{quantity}").point(40, 30)
        tab.says("#readout", quantity)
        options = {"reflectance": quantity == "reflectance"}
        cube = Pipeline(recorded_calibration(second), "linear", **options).process(frames[1])
        assert tab.numbers("#readout")[2] == pytest.approx(cube.band(550)[30, 40], rel=0.006)
    assert rows_of(tab.download("#csv").path())[0]["frame"] == str(frames[1].index)
    tab.press("#play").says("#position", f"{len(frames)} of {len(frames)}")
    expect(tab["#play"]).to_have_text("Play")
    assert tab.settled().frame == frames[-1].index
    tab.press("#close-replay").says("#health", "Live")
