"""Saved work, and that nothing else can be reached. The "outside" is a folder of the test's."""

import json
import shutil
import zipfile
from io import BytesIO
from pathlib import Path
from urllib.parse import quote

import numpy as np
import pytest

from service.harness import act, ask, fill_disk, status_of, wait_until
from snapcube import SnapcubeError
from snapcube.service.loop import saved

TINY = {"simulated": {"size": 64, "fps": 20}}
TOKEN = "0123456789abcdef"
VERSION_1 = Path(__file__).parents[1] / "fixtures" / "recording-1"


def test_only_the_output_folder_can_be_reached(serve, tmp_path):
    service, out = serve(False, source=TINY, server={"token": TOKEN}), tmp_path / "out"
    url, stills = service.server.url, service.controls.stills
    outside = shutil.copytree(VERSION_1, tmp_path / "outside" / "private")
    inside = shutil.copytree(VERSION_1, out / "recordings" / "é & #1%41")
    (inside / "frames" / "000000011.tif").symlink_to(outside / "frames" / "000000009.tif")
    (out / "recordings" / "linked").symlink_to(outside)
    (out / "snapshots").symlink_to(outside.parent)
    for name in "logs/a.csv", "logs/.partial-1.csv", "references/kept.json":
        (out / name).parent.mkdir(exist_ok=True)
        (out / name).write_text("text")

    items = json.loads(ask(url, f"/api/saved?token={TOKEN}")[1])["items"]
    links = {item["name"]: "/" + item["url"] for item in items}
    assert set(links) == {inside.name, "a.csv"}
    assert ask(url, links["a.csv"]) == (200, "text")
    assert ask(url, links[inside.name], method="HEAD")[0] == 200
    signature = links["a.csv"].partition("?")[2]
    for path in "/saved/logs/b.csv", "/api/status", links[inside.name].partition("?")[0]:
        assert ask(url, f"{path}?{signature}")[0] == 401

    for kind, name in [
        ("recordings", "linked"),
        ("snapshots", "private"),
        ("recordings", "../../outside/private"),
        ("recordings", str(outside)),
        ("recordings", ".."),
        ("references", "kept.json"),
        ("logs", ".partial-1.csv"),
    ]:
        assert ask(url, f"/saved/{kind}/{quote(name, safe='')}?token={TOKEN}")[0] in (400, 404)
        with pytest.raises(SnapcubeError, match="has no"):
            stills.recorded(kind, name, 0, None)
    with zipfile.ZipFile(BytesIO(b"".join(saved.zipped(inside)))) as archive:
        assert len(archive.namelist()) == 3
    with pytest.raises(SnapcubeError, match="is a link"):
        stills.recorded("recordings", inside.name, 2, None)
    still, facts = stills.recorded("recordings", inside.name, 0, None)
    assert (still.frame.index, facts["no_cube"]) == (7, "it has no calibration")


def test_a_snapshot_opens_with_its_own_cube_and_a_damaged_one_says_so(serve):
    service = serve(source=TINY, frames=3)
    wait_until(service.loop.ended.is_set)
    url = service.server.url
    folder = Path(act(url, "snapshot")["folder"])
    still, _ = service.controls.stills.recorded("snapshots", folder.name, 5, None)
    np.testing.assert_array_equal(still.cube.data, service.loop.result.cube.data)
    (folder / "recording.json").write_text("{")
    (item,) = json.loads(ask(url, "/api/saved")[1])["items"]
    assert "damaged" in item["problem"]
    assert item["bytes"] == sum(p.stat().st_size for p in folder.rglob("*") if p.is_file())
    assert "no longer held" in ask(url, "/api/snapshot", {"still": "0"})[1]


def test_a_config_that_records_carries_on_once_the_disk_has_room(serve, monkeypatch):
    service = serve(source=TINY, output={"record": True, "save_every": 5})
    url, loop = service.server.url, service.loop
    wait_until(lambda: loop.recorder.counts["written"])
    with fill_disk(monkeypatch):
        wait_until(lambda: len(service.monitor.problems()) == 2)
        loop.config = loop.config.model_copy(
            update={"output": loop.config.output.model_copy(update={"save_every": 0})}
        )  # so no later cube clears that warning
    assert ask(url, "/healthz")[0] == 200
    wait_until(lambda: status_of(url)["recording"]["parts"] == 2)
    items = json.loads(ask(url, "/api/saved")[1])["items"]
    second, first = (item for item in items if item["kind"] == "recordings")
    assert (second["continues"], first["continues"]) == (first["name"], None)
    assert second["split_because"] == "the disk was full for a while"
