"""Running the service in tests, and talking to it as other programs do."""

import base64
import http.client
import json
import shutil
import socket
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from urllib.parse import urlsplit

import numpy as np
import pytest
import yaml

from snapcube.bundled.sensor import simulated_calibration
from snapcube.cameras import open_camera
from snapcube.sources import Frame
from snapcube.sources.genicam import claims
from snapcube.sources.simulated import expose

PATIENCE_S = 90
SIMULATED = {"simulated": {"size": 128, "fps": 20}}


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE_S
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return value


def settings_in(folder, **settings):
    settings["output"] = {"folder": str(folder / "out"), "min_free_mb": 1} | settings.get(
        "output", {}
    )
    settings["server"] = {"port": 0} | settings.get("server", {})
    return {"method": "linear", "device": "cpu", "source": SIMULATED} | settings


def write_config(folder, **settings):
    path = folder / "config.yaml"
    path.write_text(yaml.safe_dump(settings_in(folder, **settings)))
    return path


def even_frame(calibration, level, index=0):
    """Of a grey surface that fills the view."""
    levels = level * calibration.optics.white_levels[:, None, None]
    raw = expose(calibration, levels * np.ones(calibration.view_shape), np.random.default_rng(0))
    return Frame(raw, index, exposure_us=calibration.exposure_us)


def infrared_camera(folder):
    """The calibration file of four sharp lenses, with 25 bands from 420 to 900 nm."""
    nm, centres = np.arange(420, 901, 20), np.array([[470], [560], [670], [800]])
    response = 0.5 ** (np.abs((nm - centres) / 30) ** 4)
    arrays = {"response": response / response.sum(1)[:, None], "psf": np.ones((4, len(nm), 1, 1))}
    np.savez(optics := folder / "infrared.npz", wavelengths_nm=nm, noise_sigma=0.002, **arrays)
    path = folder / "infrared.calib"
    simulated_calibration(open_camera(optics).optics, (96, 96)).save(path)
    return str(path)


def certificate_in(folder, name="server"):
    """The config's keys for a new self-signed certificate of the loopback address."""
    if not shutil.which("openssl"):
        pytest.skip("needs openssl")
    files = {"certificate_file": f"{folder}/{name}.crt", "key_file": f"{folder}/{name}.key"}
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    subject = ["-subj", f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1"]
    outputs = ["-out", files["certificate_file"], "-keyout", files["key_file"]]
    subprocess.run([*command.split(), *subject, *outputs], check=True, capture_output=True)
    return files


@contextmanager
def fill_disk(monkeypatch):
    usage = shutil.disk_usage(".")._replace(free=0)
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "disk_usage", lambda _path: usage)
        yield


def genicam(camera, **settings):
    return {"genicam": {"producer": str(camera.producer), "timeout_s": 10} | settings}


def ask(url, path, body=None, method="GET", **headers):
    """The status and the text. A body makes it a POST."""
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    if body is not None:
        headers.setdefault("Content-Type", "application/json")
        body = body if isinstance(body, bytes) else json.dumps(body)
    with closing(http.client.HTTPConnection(urlsplit(url).netloc, timeout=PATIENCE_S)) as link:
        link.request(method if body is None else "POST", path, body, headers)
        response = link.getresponse()
        return response.status, response.read().decode()


def act(url, name, **body):
    status, text = ask(url, f"/api/{name}", body)
    assert status == 200, text
    return json.loads(text)


def status_of(url):
    return json.loads(ask(url, "/api/status")[1])


def open_socket(url, path, **headers):
    """A WebSocket handshake by hand, which reads nothing after it. Returns (socket, status)."""
    address = urlsplit(url)
    link = socket.socket()
    link.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    link.settimeout(PATIENCE_S)
    link.connect((address.hostname, address.port))
    headers = {
        "Host": address.netloc,
        "Connection": "Upgrade",
        "Upgrade": "websocket",
        "Sec-WebSocket-Version": "13",
        "Sec-WebSocket-Key": base64.b64encode(bytes(16)).decode(),
    } | headers
    lines = [f"GET {path} HTTP/1.1", *(f"{k}: {v}" for k, v in headers.items()), "", ""]
    link.sendall("\r\n".join(lines).encode())
    reply = b""
    while not reply.endswith(b"\r\n\r\n"):
        reply += link.recv(1) or sys.exit("the server hung up")
    return link, int(reply.split()[1])


@contextmanager
def program(*arguments, prelude="", wrapper=(), **options):
    """The command line in a process of its own, killed at the end. Its log is `stderr`."""
    script = (
        f"import {claims.__name__} as claims; claims.PREFIX = {claims.PREFIX!r}\n{prelude}\n"
        "from snapcube.commands import main; main()"
    )
    command = [*wrapper, sys.executable, "-c", script, *map(str, arguments)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def viewer_url(process):
    log = []
    for line in process.stderr:
        if "the viewer is at" in line:
            return line.split()[-1]
        log.append(line)
    raise AssertionError("".join(log))


def relative_error(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)
