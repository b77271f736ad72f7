"""The camera's controls, from one tab and from two."""

import threading
from pathlib import Path

import numpy as np

from service.harness import fill_disk, infrared_camera, status_of, wait_until
from snapcube import read_cube
from snapcube.sources.files import FileSource
from snapcube.sources.simulated_scene import SimulatedScene

from .tab import LIVE, PRESSED, expect


def snapshot(tab):
    tab["#toast"].evaluate("toast => (toast.textContent = '')")
    tab.press("#snapshot").says("#toast", "Saved")
    return Path(tab["#toast"].text_content().removeprefix("Saved ").partition(",")[0])


def test_refine_belongs_to_the_tab_that_asked(visit, serve, toy_denoiser, monkeypatch):
    service = serve(
        source={"simulated": {"size": 64, "fps": 3}},
        refine_model=toy_denoiser,
        sampling={"steps": 2, "samples": 2},
    )
    refiner, gate, started = service.controls.refiner, threading.Event(), []
    refine = refiner._refine
    monkeypatch.setattr(refiner, "_refine", lambda *a: (started.append(gate.wait()), refine(*a))[1])
    tab, other = visit(service), visit(service)
    tab["#refine"].dblclick()
    expect(tab["#cancel-refine"]).to_be_visible()
    gate.set()
    expect(tab["#health"]).to_have_text("Refined")
    refined = refiner.result.capture.frame.index
    assert (len(started), tab.settled().frame) == (1, refined)

    expect(other["#show-refined"]).to_be_visible()
    other.goes_past(service.loop.capture.frame.index)
    expect(other["#health"]).to_have_text("Live")
    other.page.close()

    expect(tab["#reflectance"]).to_be_disabled()
    tab.says("#quantity-note", "go live")
    assert read_cube(snapshot(tab) / "cube.hdr").info["method"] == "guided"
    tab.choose("raw")
    on_screen = tab.frame
    assert next(iter(FileSource(snapshot(tab)))).index >= on_screen > refined

    frozen = tab.press("#freeze").settled().frame
    tab.choose("rgb")
    wait_until(lambda: service.loop.capture.frame.index > frozen + 1)
    assert read_cube(snapshot(tab) / "cube.hdr").info["frame"] == tab.frame == frozen


def test_the_exposure_is_typed_in_ms_and_shared(visit, serve):
    service = serve(**LIVE)
    tab, source = visit(service), service.loop.source
    tab.enter("#exposure", "1,5")
    wait_until(lambda: source.exposure_us == 1500)
    for typed, words in [("500", "0.1 to 100 ms"), ("", "0.1 to 100 ms"), ("1,500", "thousands")]:
        tab.enter("#exposure", typed)
        tab.says("#toast", words)
        expect(tab["#exposure"]).to_have_value("1.5")

    service.controls.expose(4000)  # as another tab would
    expect(tab["#exposure"]).to_have_value("4")
    expect(tab["#exposure"]).to_be_focused()
    tab["#exposure"].fill("7")
    service.controls.expose(10_000)
    expect(tab["#exposure-slider"]).to_have_value("4")  # its logarithm
    expect(tab["#exposure"]).to_have_value("7")
    tab["#exposure"].press("Escape")
    expect(tab["#exposure"]).to_have_value("10")

    tab["#exposure-slider"].fill("5")
    expect(tab["#exposure"]).to_have_value("100")
    tab.says("#flags", "Saturated")
    tab.choose("raw")
    tab.says("#flags", "Saturated")
    tab.says("#advice", "Shorten the exposure")


def test_the_focus_score_does_not_follow_the_exposure(visit, serve, monkeypatch):
    first = SimulatedScene.frame
    monkeypatch.setattr(SimulatedScene, "frame", lambda scene, _index: first(scene, 0))
    service, scores = serve(**LIVE), []
    tab = visit(service)
    tab.choose("raw")
    for ms in 8, 1:
        tab.enter("#exposure", str(ms))
        wait_until(lambda ms=ms: service.loop.capture.frame.exposure_us == 1000 * ms)
        tab.goes_past(service.loop.capture.frame.index)
        scores.append(tab["#apertures td:nth-child(2)"].all_inner_texts())
    np.testing.assert_allclose(*np.array(scores, float), rtol=0.05)


def test_references_show_and_are_not_lost_by_a_slip(visit, serve, monkeypatch):
    service = serve(**LIVE)
    tab = visit(service)
    expect(tab["#references"]).to_have_text("Dark: the calibration's White: none")
    for button, words in [("#white", "Drag over a white"), ("#dark", "cover the lens")]:
        tab.press(button).says("#toast", words)
    tab["#whole-field"].check()
    tab.press("#white").says("#toast", "whole field is not evenly white")
    tab["#level"].fill("")
    tab.press("#white").says("#toast", "reflectance as a number from 1 to 100%")
    tab["#whole-field"].uncheck()
    tab.take_white(service)
    tab.says("#references", f"90% at {service.loop.source.white_patch} · 10 ms")
    with monkeypatch.context() as lens_cap:
        lens_cap.setattr(service.loop.source._sensor, "_gain", np.float32(0))
        wait_until(lambda: np.median(service.loop.capture.frame.raw) < 140)
        tab.press("#dark").says("#references", "Dark: taken")
    taken = status_of(service.server.url)["calibration"]["references"]["dark"]["timestamp"]
    tab.says(
        "#references", tab.page.evaluate("s => new Date(1000 * s).toLocaleTimeString()", taken)
    )

    tab.press("#reflectance").enter("#exposure", "3")
    wait_until(lambda: service.loop.result.cube.info["exposure_us"] == 3000)
    tab.goes_past(service.loop.result.cube.info["frame"])
    expect(tab["#reflectance"]).to_have_attribute(*PRESSED)
    expect(tab["#flags .pill"]).to_have_count(0)  # the dark still holds, and the white is scaled

    tab.press("#clear-references")["text=Keep them"].click()
    assert service.loop.reconstructor.references.changed
    tab.press("#clear-references")["text=Clear them"].click()
    expect(tab["#references"]).to_have_text("Dark: the calibration's White: none")


def test_a_restart_with_another_camera_brings_its_labels_and_bands(visit, serve, tmp_path):
    service = serve(frames=1)
    tab = visit(service)
    tab.says("#source", "array")
    tab.choose("band")
    tab["#band"].fill("0")
    tab.pick(50, 50)
    tab.press("#freeze").says("#health", "Frozen")
    port = int(service.server.url.rstrip("/").rpartition(":")[2])
    service.__exit__(None)
    source = {"simulated": {}}
    serve(camera=infrared_camera(tmp_path), source=source, frames=1, server={"port": port})
    tab.says("#source", "infrared.calib")
    expect(tab["#band-nm"]).to_have_text("660 nm")
    expect(tab["#band"]).to_have_attribute("max", "24")
    expect(tab["#probes li"]).to_have_count(0)
    expect(tab["#health"]).to_have_text("Live")


def test_the_warning_of_a_full_disk_clears_with_it(visit, serve, monkeypatch, tmp_path):
    tab = visit(serve(**LIVE, output={"folder": tmp_path / "<b id=injected>"}))
    tab.press("#record").says("#activity", "<b id=injected>/recordings")
    with fill_disk(monkeypatch):
        tab.says("#problems", "0 MB free")
    expect(tab["#health"]).to_have_text("Live")
    expect(tab["#problems"]).to_be_hidden()
    expect(tab["#record"]).to_have_text("Record")
    tab.says("#activity", "stopped by itself, because the disk was full")
    assert not tab["#injected"].count()
