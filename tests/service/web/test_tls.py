"""TLS, on the test's own server."""

import subprocess

import pytest

from service.harness import certificate_in, write_config
from snapcube import SnapcubeError, connect
from snapcube.service.config import load_config

TINY = {"simulated": {"size": 64, "fps": 10}}


def test_a_client_checks_the_certificate_and_a_reload_renews_it(serve, tmp_path):
    old, new = certificate_in(tmp_path), certificate_in(tmp_path, "renewed")
    service = serve(source=TINY, server=old)
    url = service.server.url
    address = url.removeprefix("https://")
    with connect(address, certificate_file=old["certificate_file"]) as cubes:
        assert next(cubes).shape == (31, 32, 32)
    for given, trusted, words in [
        (url, None, "not trusted .self.signed"),
        (url, new["certificate_file"], "not trusted"),
        (
            url.replace("127.0.0.1", "localhost"),
            old["certificate_file"],
            "not valid for 'localhost'",
        ),
        (address, None, "use https://"),
        (f"http://{address}", old["certificate_file"], "start the URL with https"),
        (url, old["key_file"], "cannot read a certificate"),
    ]:
        with pytest.raises(SnapcubeError, match=words):
            connect(given, certificate_file=trusted)

    service.reload(write_config(tmp_path, source=TINY))
    assert "server.certificate_file cannot change" in service.monitor.reload_problem
    service.reload(write_config(tmp_path, source=TINY, server=new))
    with connect(url, certificate_file=new["certificate_file"]) as cubes:
        assert next(cubes).shape == (31, 32, 32)
    with pytest.raises(SnapcubeError, match="does not answer with TLS"):
        connect(serve(False, source=TINY).server.url.replace("http", "https"))


def test_a_key_that_cannot_serve_is_named(tmp_path):
    ours, other = certificate_in(tmp_path), certificate_in(tmp_path, "other")
    lock = ["-in", ours["key_file"], "-aes128", "-passout", "pass:test", "-out", "locked.key"]
    subprocess.run(["openssl", "pkey", *lock], cwd=tmp_path, check=True)
    for key, words in [
        (other["key_file"], "KEY_VALUES_MISMATCH"),
        ("locked.key", "has a passphrase"),
        (None, "its own key, in PEM"),
    ]:
        with pytest.raises(SnapcubeError, match=words):
            load_config(write_config(tmp_path, server=ours | {"key_file": key}))
