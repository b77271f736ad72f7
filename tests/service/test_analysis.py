"""Indices, classes and named regions: in the stream, the log and the metrics."""

import csv

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

from service.harness import act, ask, infrared_camera, status_of, wait_until, write_config
from snapcube import SnapcubeError, connect
from snapcube.analysis import ClassSet

NAME = '=leaf "a"\\'
LEAF = np.s_[30:36, 20:28]


@pytest.fixture
def start(serve, tmp_path):
    """A camera that sees to 900 nm, in reflectance; and each of its cubes, by frame."""

    def started(**settings):
        camera = {"camera": infrared_camera(tmp_path), "source": {"simulated": {"fps": 10}}}
        white = {"reflectance": True, "white_patch": "9,9,6,6", "white_level": 0.9}
        service, cubes = serve(False, **camera | white | settings), {}
        service.loop.on_result.append(lambda new: cubes.update({new.cube.info["frame"]: new.cube}))
        service.start()
        return service, cubes

    return started


def ndvi(bands):
    red, infrared = (bands[12] + bands[13]) / 2, bands[19]  # 670 and 800 nm
    return (infrared - red) / (infrared + red)


def logs(folder):
    paths = sorted(folder.glob("out/logs/*"), key=lambda path: path.stem)
    return [list(csv.DictReader(path.read_text("utf-8-sig").splitlines())) for path in paths]


def test_the_stream_carries_maps_made_from_all_bands(start):
    service, made = start()
    url = service.server.url
    with pytest.raises(SnapcubeError, match="there are no classes"):
        next(connect(url, classes=True))
    with pytest.raises(SnapcubeError, match="cannot read the index"):
        connect(url, indices="__import__('os')")
    with pytest.raises(SnapcubeError, match="needs 1000 nm"):
        next(connect(url, indices="R1000"))
    regions = [{"name": "card", "region": "9,9,6,6"}, {"name": "leaf", "region": "20,30,8,6"}]
    act(url, "classes", regions=[*regions, {"name": "Leaf", "region": "21,31,2,2"}])
    options = {"indices": ["ndvi", "sum = R500 + max(R600, 0)"], "region": (3, 5, 41, 39)}
    with connect(url, bands=[550], classes=True, **options) as cubes:
        cube = next(cubes)
    wait_until(lambda: cube.info["frame"] in made)  # the client may hear of it first
    whole = made[cube.info["frame"]]
    bands, valid = whole.data[:, 5:44, 3:44], whole.valid[5:44, 3:44]
    assert (cube.shape, list(cube.indices)) == ((1, 39, 41), ["NDVI", "sum"])
    np.testing.assert_allclose(
        cube.indices["NDVI"], np.where(valid, ndvi(bands), np.nan), atol=1e-4
    )
    np.testing.assert_allclose(cube.indices["sum"][valid], (bands[4] + bands[9])[valid], atol=1e-5)
    np.testing.assert_array_equal(cube.classes, whole.classify(service.loop.classes)[5:44, 3:44])
    expected = whole.interval(np.s_[15:20, 13:18])[:, [6]]  # 550 nm is nearest to 540
    np.testing.assert_allclose(cube.interval(np.s_[10:15, 10:15]), expected, atol=1e-3)
    assert list(cube.class_areas) == ["card", "leaf", "none of them", "not valid"]
    assert cube.class_areas["card"] == np.count_nonzero(cube.classes == 0) > 36


def test_a_configs_regions_reach_the_log_and_the_metrics_for_each_frame(start, tmp_path):
    ClassSet({"flat": [1, 1]}, [420, 900]).save(tmp_path / "set.json")
    analysis = {"regions": {NAME: "20,30,8,6", 7: [9, 9, 6, 6]}, "indices": "NDVI"}
    analysis["classes"] = tmp_path / "set.json"
    service, made = start(source="simulated", frames=6, analysis=analysis)
    wait_until(service.loop.ended.is_set)
    (rows,) = logs(tmp_path)
    assert [(row["frame"], row["region"]) for row in rows] == [
        (str(frame), name) for frame in range(6) for name in (f"'{NAME}", "7")
    ]
    for row in rows[::2]:
        cube = made[int(row["frame"])]
        assert float(row["NDVI"]) == pytest.approx(
            ndvi(cube.data)[LEAF][cube.valid[LEAF]].mean(), abs=1e-5
        )
        assert float(row["low 800 nm"]) < float(row["800 nm"]) < float(row["high 800 nm"])

    families = text_string_to_metric_families(ask(service.server.url, "/metrics")[1])
    metrics = {(s.name, *sorted(s.labels.values())): s.value for f in families for s in f.samples}
    for key, column in {
        ("region_index", NAME, "NDVI"): "NDVI",
        ("region_spectrum", "800", NAME, "reflectance"): "800 nm",
        ("region_interval", "800", NAME, "low", "reflectance"): "low 800 nm",
        ("region_class_pixels", NAME, "flat"): "pixels of flat",
    }.items():
        assert metrics[(f"snapcube_{key[0]}", *key[1:])] == pytest.approx(
            float(rows[-2][column]), 1e-5
        )
    flat = np.count_nonzero(made[5].classify(service.loop.classes) == 0)
    assert metrics["snapcube_class_pixels", "flat"] == flat > 0


def test_a_log_goes_on_through_a_switch_to_radiance_and_new_classes(start, tmp_path):
    service, _ = start()
    url, leaf = service.server.url, {"name": "leaf", "region": "20,30,8,6"}
    for body, words in [
        ({"regions": [leaf, leaf]}, "twice"),
        ({"regions": [leaf | {"region": "45,0,9,9"}]}, "outside the picture"),
        ({"regions": [leaf], "indices": ["R1000"]}, "needs 1000 nm"),
        ({}, "one region or more"),
    ]:
        assert words in ask(url, "/api/log", {"on": True} | body)[1]
    act(url, "log", on=True, regions=[leaf], indices=["NDVI"])
    first = wait_until(lambda: status_of(url)["log"]["file"])
    act(url, "reflectance", on=False)
    wait_until(lambda: "empty cells: NDVI needs reflectance" in ask(url, "/healthz")[1])
    wait_until(lambda: logs(tmp_path)[0][-1]["units"] == "relative radiance")
    act(url, "classes", regions=[leaf])
    wait_until(lambda: status_of(url)["log"]["file"] != first)
    act(url, "log", on=False)
    assert ask(url, "/healthz")[0] == 200
    service.loop.stop()
    before, after = logs(tmp_path)
    assert before[0]["NDVI"] and not before[-1]["NDVI"] and before[-1]["800 nm"]
    assert int(after[0]["pixels of leaf"]) > 0
    assert len(before + after) == service.loop.region_logger.counts["written"]


def test_an_index_beyond_the_camera_is_refused_at_the_start_and_at_a_reload(serve, tmp_path):
    regions = {"leaf": "1,1,4,4"}
    with pytest.raises(SnapcubeError, match="analysis: NDVI needs 800 nm"):
        serve(analysis={"regions": regions, "indices": ["NDVI"]})
    service = serve()
    service.reload(write_config(tmp_path, analysis={"regions": regions, "indices": ["NDVI"]}))
    assert "NDVI needs 800 nm" in service.monitor.reload_problem
    service.reload(write_config(tmp_path, analysis={"regions": regions}))
    wait_until(lambda: service.loop.region_logger.counts["written"])


def test_exported_spectra_load_as_classes(start):
    service, _ = start(frames=1)
    url = service.server.url
    regions = [{"name": NAME, "region": "20,30,8,6"}, {"name": "card", "region": "9,9,6,6"}]
    table = act(url, "spectra", regions=regions)["text"].encode()
    assert ask(url, "/api/class-table", table, Content_Type="application/octet-stream")[0] == 200
    classes = service.loop.classes
    assert (classes.names, classes.quantity) == ((NAME, "card"), "reflectance")
    np.testing.assert_allclose(classes.spectra[1], 0.9, rtol=0.01)


def test_a_table_is_bounded_and_a_bad_one_keeps_the_old_classes(serve):
    service = serve(False)

    def load(content, kind="application/octet-stream"):
        return ask(service.server.url, "/api/class-table?name=../a.csv", content, Content_Type=kind)

    table = b"nm,grey\n" + b"".join(b"%.1f,0.5\n" % (nm / 10) for nm in range(4000, 7001))
    assert [load(table, "text/plain")[0], load(table)[0], load(bytes(2**22 + 1))[0]] == [
        415,
        200,
        413,
    ]
    status, text = load(b"\xff\x00 no table")
    assert (status, "../a.csv" in text, "/tmp" in text) == (400, True, False)
    assert service.loop.classes.names == ("grey",)
