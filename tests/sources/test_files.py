import cv2
import numpy as np
import pytest
import tifffile

from snapcube.errors import SnapcubeError
from snapcube.sources.files import FileSource


def save(path, value):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(cv2.imencode(path.suffix.lower(), np.full((8, 8), value, np.uint16))[1])


def test_a_folder_is_read_in_natural_order_without_its_clutter(tmp_path):
    for value, name in enumerate(["f.png", "f1.PNG", "F2.Tif", "f10.png", "größe.tiff"]):
        save(tmp_path / name, value)
    save(tmp_path / "sub.png" / "f3.png", 99)
    (tmp_path / "._f1.png").write_text("resource fork")
    (tmp_path / "notes.txt").write_text("notes")
    source = FileSource(str(tmp_path))
    assert len(source) == 5
    assert [(frame.index, frame.raw[0, 0]) for frame in source] == [(n, n) for n in range(5)]
    assert [frame.name for frame in source] == ["f", "f1", "F2", "f10", "größe"]


def test_names_are_unique_across_folders_suffixes_and_pages(tmp_path):
    for name in ["x/a.png", "x/a.tif", "y/A.png", "y/a-2.png", "y/s_1.png"]:
        save(tmp_path / name, 0)
    tifffile.imwrite(tmp_path / "s.tif", np.zeros((2, 8, 8), np.uint8))
    source = FileSource([tmp_path / "s.tif", tmp_path / "x", tmp_path / "y"])
    names = [frame.name for frame in source]
    assert names == ["s_1", "s_2", "a", "a-2", "A-3", "a-2-2", "s_1-2"]
    assert len(source) == len(names)


def test_frames_before_a_damaged_file_are_delivered(tmp_path):
    save(tmp_path / "1.png", 7)
    (tmp_path / "2.png").touch()
    frames = iter(FileSource(tmp_path))
    assert next(frames).raw[0, 0] == 7
    with pytest.raises(SnapcubeError, match=r"2\.png"):
        next(frames)


def test_missing_input_is_reported_at_once(tmp_path):
    for paths, message in [(tmp_path, "holds no"), (tmp_path / "a", "No such"), ([], "at least")]:
        with pytest.raises(SnapcubeError, match=message):
            FileSource(paths)


def test_pages_that_are_not_wanted_are_not_decoded(tmp_path):
    path, stack = tmp_path / "s.tif", np.arange(5 * 64, dtype=np.uint16).reshape(5, 8, 8)
    tifffile.imwrite(path, stack, compression="zlib")
    with tifffile.TiffFile(path) as tiff, path.open("r+b") as file:
        file.seek(tiff.pages[1].dataoffsets[0])
        file.write(b"damaged")
    frames = list(FileSource(path).only({"s_1", "s_4"}))
    assert [(frame.name, frame.index) for frame in frames] == [("s_1", 0), ("s_4", 3)]
    np.testing.assert_array_equal([frame.raw for frame in frames], stack[[0, 3]])
    with pytest.raises(SnapcubeError, match="damaged"):
        list(FileSource(path))
