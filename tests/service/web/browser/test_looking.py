"""Maps, scales, the pointer, picks, freezing and zooming."""

import numpy as np
import pytest

from commands.harness import mark_cubes
from service.harness import genicam, wait_until

from .tab import LIVE, PRESSED, expect, rows_of


def test_every_map_reads_the_cube_under_the_pointer(visit, serve, monkeypatch):
    mark_cubes(monkeypatch, lambda frame: ["blocked", "unheard_of"])
    service = serve(frames=1)
    tab = visit(service)
    cube = service.loop.result.cube
    spectrum, other = cube.data[:, 50, 40], cube.data[:, 12:21, 10:31].mean((1, 2))
    expect(tab["#flags .pill"]).to_have_text(["A lens is blocked", "unheard_of"])
    tab.says("#advice", "Uncover it")
    expect(tab["#invalid"]).to_have_text("12.5%")
    card = service.loop.source.white_patch.cut(np.moveaxis(tab.pixels(), 2, 0)).mean((1, 2))
    assert card.min() > 225 and np.ptp(card) < 12, "a white card is white"

    tab.choose("angle")
    tab.says("#note", "pick the spectrum")
    tab.pick(10, 12, 21, 9)  # on the picture that the prompt lies over
    expect(tab["#note"]).to_be_hidden()
    tab.choose("band")
    tab["#band"].fill("3")
    expect(tab["#band-nm"]).to_have_text("430 nm")
    np.testing.assert_array_less(
        0.995, np.corrcoef(tab.settled().pixels()[..., 0].flat, cube.data[3].flat)
    )

    peak = [spectrum.max(), cube.wavelengths_nm[spectrum.argmax()]]
    cosine = spectrum @ other / np.linalg.norm(spectrum) / np.linalg.norm(other)
    tab.choose("index")
    tab.enter("#index", "R600 - R500")
    for mode, expected in {
        "rgb": peak,
        "band": [spectrum[3], 430],
        "ratio": [spectrum[3] / spectrum[25], spectrum[3], 430, spectrum[25], 650],
        "angle": [np.degrees(np.arccos(cosine)), *peak],
        "index": [600, 500, spectrum[20] - spectrum[10], *peak],
        "uncertainty": [cube.uncertainty[50, 40], *peak],
        "validity": peak,
        "parallax": [50 / 8, *peak],
        "raw": [service.loop.capture.frame.raw[50, 40]],
    }.items():
        tab.choose(mode)
        if mode == "raw" and tab.has_touch:  # a tap would zoom in
            continue
        tab.point(40, 50)
        assert tab.numbers("#readout")[2:] == pytest.approx(expected, rel=0.006), mode

    tab.choose("validity")
    is_marked = (tab.pixels() == (255, 0, 255)).all(2)
    np.testing.assert_array_equal(is_marked, ~cube.valid)
    tab.point(3, 30)
    tab.says("#readout", "not valid")
    tab.choose("parallax")
    assert (np.diff(tab.pixels()[::8, :, 1], axis=0) > 0).all()
    tab["#mark-invalid"].check()
    np.testing.assert_array_equal((tab.settled().pixels() == (255, 0, 255)).all(2), is_marked)
    service.__exit__(None)
    expect(tab["#health"]).to_have_text("Disconnected")


def test_spectra_have_intervals_and_export_with_their_facts(visit, serve, monkeypatch):
    mark_cubes(monkeypatch, lambda frame: ["blocked"])
    service = serve(frames=1)
    tab = visit(service)
    cube, name = service.loop.result.cube, "=1+1,<b id=injected>"
    tab.pick(10, 12, 21, 9, name)
    tab["#stage"].focus()
    for key in (
        "Control+ArrowRight",
        "ArrowDown",
        "Enter",
        "ArrowLeft",
        *["Shift+ArrowDown"] * 2,
        " ",
    ):
        tab.page.keyboard.press(key)
    places = tab["#probes span"].all_inner_texts()
    x, y = map(int, places[1].split(", "))
    assert places[2] == f"{x - 1}, {y} · 1×3"
    assert (x, y) in [(40, 21), (42, 33)], "from where the pointer was, or else the middle"

    tab["#stage"].blur()
    tab.settled()["#spectra"].click(position={"x": 50, "y": 60})
    tab.says("#chart-readout", f"400 nm · {name}")
    window = np.s_[12:21, 10:31]
    expected = [cube.data[0][window].mean(), *cube.interval(window)[:, 0]]
    assert tab.numbers("#chart-readout")[3:6] == pytest.approx(expected, rel=0.06, abs=1e-6)
    shaded = tab.pixels("#spectra").any(2).sum()
    tab["#intervals"].uncheck()
    assert tab.pixels("#spectra").any(2).sum() < shaded

    rows = rows_of(tab.download("#csv").path())
    assert [row["region"] for row in rows] == [f"'{name}", "Pick 2", "Pick 3"]
    found = [[float(row[f"{nm} nm"]) for nm in range(400, 701, 10)] for row in rows[:2]]
    np.testing.assert_allclose(
        found, [cube.data[:, 12:21, 10:31].mean((1, 2)), cube.data[:, y, x]], 1e-4
    )
    facts = [rows[0][key] for key in ("camera", "calibration", "exposure_us", "units", "flags")]
    assert facts == ["array", cube.info["calibration"], "10000.0", "relative radiance", "blocked"]
    assert rows[0]["time"].endswith("+00:00")
    assert not tab["#injected"].count()


def test_scales_say_what_they_clip_and_the_view_survives_a_reload(visit, serve):
    service = serve(**LIVE)
    tab, frames = visit(service), {}
    service.loop.on_result.append(lambda new: frames.update({new.cube.info["frame"]: new.cube}))
    tab.goes_past(wait_until(lambda: min(frames, default=0)))
    tab.press("#freeze").settled().says("#health", "Frozen")
    frozen = tab.frame
    band = frames[frozen].data[15]
    tab.choose("band")
    tab.enter("#scale-low", "0,2")
    tab.enter("#scale-high", "0.1")
    tab.says("#toast", "must be below")
    tab.enter("#scale-high", "0.5")
    expect(tab["#scale-lock"]).to_have_attribute(*PRESSED)
    expect(tab["#below"]).to_have_text(f"{(band < 0.2).mean():.1%} below")
    expect(tab["#above"]).to_have_text(f"{(band > 0.5).mean():.1%} above")
    levels = 255 * ((band - 0.2) / 0.3).clip(0, 1)
    np.testing.assert_allclose(tab.settled().pixels()[..., 0], levels, atol=0.6)

    whole, spot = tab["#picture"].bounding_box(), tab.place(20, 30)
    if tab.has_touch:
        tab.touch([spot - 20, spot + 20], [spot - 40, spot + 40])
    else:
        tab.page.mouse.move(*spot)
        for _ in range(2):
            tab.page.mouse.wheel(0, -100)
    expect(tab["#fit"]).to_have_text("2×" if tab.has_touch else "2.3×")
    assert tab.place(20, 30) == pytest.approx(spot, abs=3), "what is pointed at stays put"
    target = tab.press("#pan").place(16, 25)
    tab.drag((20, 30), (16, 25))
    wait_until(lambda: np.abs(tab.place(20, 30) - target).max() < 2)
    tab.press("#pan").pick(22, 31, 4, 5, "leaf")
    zoomed = tab["#picture"].evaluate("c => c.style.cssText")

    wait_until(lambda: max(frames) > frozen + 4)
    tab.page.reload()
    assert tab.settled().frame == frozen
    expect(tab["#probes input"]).to_have_value("leaf")
    expect(tab["#picture"]).to_have_attribute("style", zoomed)
    np.testing.assert_allclose(tab.pixels()[..., 0], levels, atol=0.6)
    tab.press("#fit").press("#scale-lock")
    expect(tab["#scale-low"]).to_have_value("0")
    assert tab["#picture"].bounding_box()["width"] == whole["width"]
    tab.press("#scale-lock").press("#show-live").goes_past(frozen)
    locked = tab["#scale-high"].input_value()
    service.controls.expose(2000)
    expect(tab["#exposure"]).to_have_value("2")
    wait_until(lambda: tab.pixels().max() < 80)
    expect(tab["#scale-high"]).to_have_value(locked)


def test_an_uncalibrated_camera_can_be_aligned(visit, serve, fake_camera):
    raw = np.tile(np.arange(100, dtype=np.uint8), (80, 1))
    raw[:20, 50:] = 255
    fake_camera.show(raw)
    tab = visit(serve(source=genicam(fake_camera, frame_rate=4)))
    expect(tab["#health"]).to_have_text("Not calibrated")
    expect(tab["#apertures tr td:last-child"]).to_have_text(["0%", "50%", "0%", "0%"])
    expect(tab["#flags .pill"]).to_have_text(["Saturated"])
    red, green, _ = tab.pixels()[10, 75]
    assert red > 200 > 100 > green
    tab.enter("#rows", "1")
    expect(tab["#apertures tr"]).to_have_count(2)
    tab.drag((20, 20), (20, 20))
    expect(tab["#picture"]).to_have_css("width", "100px")
    fake_camera.unplug()
    tab.says("#problems", "Camera reconnecting")
