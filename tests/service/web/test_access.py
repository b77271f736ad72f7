"""Who is let in. Every request here goes to the test's own server on loopback."""

import socket
import struct
from contextlib import ExitStack
from urllib.parse import urlsplit

import pytest

from service.harness import PATIENCE_S, ask, open_socket, status_of, wait_until, write_config
from snapcube import SnapcubeError, connect

TOKEN = "0123456789abcdef+&"
PRIVATE = ["/api/status", "/metrics", "/healthz", "/stream", "/view", "/api/saved", "/saved/a/b"]


def handshake(url, path, **headers):
    link, status = open_socket(url, path, **headers)
    link.close()
    return status


def test_another_site_can_neither_watch_nor_control(serve):
    service = serve(False)
    url = service.server.url
    port = url.rstrip("/").rpartition(":")[2]
    assert url.startswith("http://127.0.0.1:")
    for headers in [
        {"Origin": "https://other.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Host": f"other.example:{port}", "Origin": f"http://other.example:{port}"},
        {"Host": "localhost.other.example"},
        {"Host": "[bad"},
    ]:
        assert {handshake(url, path, **headers) for path in [*PRIVATE, "/"]} == {403}
        assert ask(url, "/api/record", {"on": True}, **headers)[0] == 403
    assert ask(url, "/api/record", {"on": True}, Content_Type="text/plain")[0] == 415
    assert not status_of(url)["recording"]["on"]
    for host in (f"localhost:{port}", f"[::1]:{port}", "LOCALHOST:9000"):
        assert handshake(url, "/view", Host=host, Origin=f"http://{host}") == 101


def test_a_token_guards_all_but_the_page_and_can_be_revoked(serve, tmp_path):
    service = serve(server={"token": TOKEN, "allowed_hosts": ["Cam.example"]})
    url = service.server.url
    for headers in [{}, {"Authorization": "Bearer wrong"}, {"Authorization": "Bearer é"}]:
        assert {handshake(url, path, **headers) for path in PRIVATE} == {401}
        assert ask(url, "/api/snapshot", {}, **headers)[0] == 401
    assert ask(url, "/")[0] == 200
    assert ask(url, "/metrics", Authorization=f"Bearer {TOKEN}", Host="cam.example")[0] == 200
    for token, words in [(None, "token is missing"), (TOKEN[::-1], "token is wrong")]:
        with pytest.raises(SnapcubeError, match=words):
            connect(url, token)
    assert next(connect(f"{url}#token={TOKEN}")).shape == (31, 64, 64)
    cubes = connect(url, TOKEN)
    service.reload(write_config(tmp_path, server={"token": TOKEN[::-1]}))
    with pytest.raises(SnapcubeError, match="lost the connection"):
        list(cubes)
    assert ask(url, "/metrics", Authorization=f"Bearer {TOKEN[::-1]}")[0] == 200


def test_requests_are_bounded_and_choose_no_path(serve, tmp_path):
    service = serve()
    url = service.server.url
    wait_until(lambda: service.loop.result)
    for action, body in [("snapshot", {}), ("record", {"on": True})]:
        status, text = ask(url, f"/api/{action}", body | {"folder": str(tmp_path / "chosen")})
        assert (status, "unknown key folder" in text) == (400, True)
    assert ask(url, "/../server.py")[0] == 404
    assert ask(url, "/api/exposure", b" " * 10_000)[0] == 413
    for body in [
        b"{",
        b"[]",
        b"\xff",
        b"[" * 5000,
        b'{"exposure_us": NaN}',
        b'{"a\\nb": 1}',
        b"{}",
    ]:
        assert ask(url, "/api/exposure", body)[0] == 400
    assert not (tmp_path / "chosen").exists()

    link, _ = open_socket(url, "/view")
    with link:
        link.sendall(struct.pack("!BBH4x", 0x81, 0xFE, 10_000) + b" " * 10_000)
        opcode, _, code = struct.unpack("!BBH", link.recv(4))
    assert (opcode, code) == (0x88, 1009)  # closed: message too big


def test_requests_that_break_off_or_are_not_http_leave_no_traceback(serve, caplog):
    service = serve(source={"simulated": {"size": 64, "fps": 20}})
    url = service.server.url
    post = b"POST /api/exposure HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    for request in [
        post + b"Content-Length: 100\r\n\r\n{",
        post + b"Content-Length: -1\r\n\r\n",
        post + b"Transfer-Encoding: chunked\r\n\r\n1\r\n{\r\nzz\r\n",
        post + b"Content-Encoding: gzip\r\nContent-Length: 20\r\n\r\n" + b"{}" * 10,
        b"GET /" + b"a" * 9000 + b" HTTP/1.1\r\n\r\n",
        b"\x16\x03\x01 a browser that was given https\r\n\r\n",
    ]:
        with socket.create_connection(("127.0.0.1", urlsplit(url).port), PATIENCE_S) as link:
            link.sendall(request)
            assert ask(url, "/healthz")[0] == 200  # by now it has been read
    for path in "/stream", "/stream?region=900,0,1,1", "/view":
        assert handshake(url, path) == 101
    for dtype in "float16", "float32":
        with connect(url, bands=[550], region=(3, 3, 1, 1), dtype=dtype) as cubes:
            assert next(cubes).shape == (1, 1, 1)
    service.__exit__(None)
    assert [record for record in caplog.records if record.exc_info] == []


def test_idle_connections_make_way_and_streams_stay(serve, monkeypatch):
    monkeypatch.setattr("snapcube.service.web.server._MAX_HTTP_CONNECTIONS", 2)
    url = serve().server.url
    address = "127.0.0.1", urlsplit(url).port
    with connect(url) as cubes, ExitStack() as links:
        idle = [
            links.enter_context(socket.create_connection(address, PATIENCE_S)) for _ in range(5)
        ]
        assert [ask(url, "/healthz")[0] for _ in range(2)] == [200, 200]
        assert idle[0].recv(1) == b""
        assert all(next(cubes) for _ in range(3))
