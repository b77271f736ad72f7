"""`snapcube.connect`: cubes from a running service."""

import asyncio
import os
import ssl
import threading
import weakref
from collections.abc import Iterable
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue

import aiohttp
from yarl import URL

from snapcube.core.errors import SnapcubeError
from snapcube.service.web.messages import StreamedCube, decode_cube

_MAX_MESSAGE_BYTES = 2**30
_CONNECT_S, _HEARTBEAT_S = 10.0, 60.0


def connect(
    url: str = "localhost:8642",
    token: str | None = None,
    *,
    bands: Iterable[float] | None = None,
    region: Iterable[int] | str | None = None,
    binning: int = 1,
    dtype: str = "float16",
    parallax: bool = True,
    indices: Iterable[str] | str = (),
    classes: bool = False,
    timeout_s: float | None = None,
    certificate_file: str | os.PathLike | None = None,
) -> "Connection":
    """Iterate over the result for cubes, until the service stops. A slow reader skips some.

    `url` is the viewer's. `bands` are in nanometres, and `region` is x, y, width, height.
    `binning` averages blocks of pixels. `timeout_s` bounds the wait for each cube.
    `parallax=False` leaves that map out of the messages. The service works out `indices` and,
    with `classes`, the map of its class set, from all bands. With an https URL,
    `certificate_file` is the server's certificate or its issuer's, in place of the system's.
    """
    try:
        given = URL(url if "://" in url else f"{'https' if certificate_file else 'http'}://{url}")
    except ValueError as error:
        raise SnapcubeError(f"cannot read the URL ({error}); give host:port") from error
    query = {"binning": binning, "dtype": dtype, "bands": bands, "region": region, "ack": 1}
    query["parallax"] = None if parallax else 0  # older servers refuse the option
    if not isinstance(classes, bool):
        raise SnapcubeError("classes=True asks for the service's set; for yours, use cube.classify")
    query["classes"] = 1 if classes else None
    stream = given.with_path(given.path.rstrip("/").removesuffix("/stream") + "/stream")
    stream = stream.with_query({k: _text(v) for k, v in query.items() if v is not None})
    for index in [indices] if isinstance(indices, str) else indices:
        stream = stream.extend_query(index=index)
    token = token or given.fragment.partition("token=")[2]
    tls = _trusting(certificate_file, given) if certificate_file else True
    return Connection(_Link(stream.update_query(given.query), token, tls), timeout_s)


def _trusting(certificate_file: str | os.PathLike, url: URL) -> ssl.SSLContext:
    if url.scheme not in ("https", "wss"):
        raise SnapcubeError("certificate_file is for TLS; start the URL with https://")
    try:
        return ssl.create_default_context(cafile=Path(certificate_file).expanduser())
    except OSError as error:
        raise SnapcubeError(
            f"cannot read a certificate from {certificate_file} ({error.strerror}); "
            "give the server's, in PEM"
        ) from error


def _text(value: object) -> str:
    is_list = isinstance(value, Iterable) and not isinstance(value, str)
    return ",".join(map(str, value)) if is_list else str(value)  # type: ignore[call-overload]


class Connection:
    """An iterator of cubes. It disconnects on `close()`, after a `with` block, or when dropped."""

    def __init__(self, link: "_Link", timeout_s: float | None) -> None:
        self.skipped = 0
        """How many cubes this client has been too slow for, between those that it got."""
        self._link, self._timeout_s = link, timeout_s
        self._previous: int | None = None
        self.close = weakref.finalize(self, link.close)
        link.opened.result()

    def __iter__(self) -> "Connection":
        return self

    def __next__(self) -> StreamedCube:
        if not self.close.alive:
            raise StopIteration
        try:
            message = self._link.inbox.get(timeout=self._timeout_s)
        except Empty:
            raise SnapcubeError(
                f"no cube came for {self._timeout_s:g} s; see the service's status for why"
            ) from None
        if not isinstance(message, bytes):
            self.close()
            raise message or StopIteration
        self._link.ask_for_next()
        cube = decode_cube(message)
        if self._previous is not None:
            self.skipped += cube.info["sequence"] - self._previous - 1
        self._previous = cube.info["sequence"]
        return cube

    def __enter__(self) -> "Connection":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class _Link:
    """The socket, in a thread of its own: it works in notebooks, and while the caller computes."""

    def __init__(self, url: URL, token: str | None, tls: ssl.SSLContext | bool) -> None:
        self.opened: Future[None] = Future()
        self.inbox: SimpleQueue[bytes | Exception | None] = SimpleQueue()  # None is the end
        self._url, self._name, self._tls = url, f"{url.host}:{url.port}", tls
        self._headers = {"Authorization": f"Bearer {token.strip()}"} if token else {}
        self._event_loop = asyncio.new_event_loop()
        self._wanted = asyncio.Event()
        self._task = self._event_loop.create_task(self._receive())
        threading.Thread(target=self._run, name="snapcube client", daemon=True).start()

    def ask_for_next(self) -> None:
        with suppress(RuntimeError):  # it has ended, and the inbox says why
            self._event_loop.call_soon_threadsafe(self._wanted.set)

    def close(self) -> None:
        with suppress(RuntimeError):
            self._event_loop.call_soon_threadsafe(self._task.cancel)

    def _run(self) -> None:
        problem = None
        try:
            self._event_loop.run_until_complete(self._task)
        except asyncio.CancelledError:
            pass
        except Exception as error:
            problem = self._explain(error)
        self._event_loop.close()
        self.inbox.put(problem)
        if not self.opened.done():
            self.opened.set_exception(problem or SnapcubeError("the connection was closed"))

    def _explain(self, error: Exception) -> SnapcubeError:
        if isinstance(error, SnapcubeError):
            return error
        if isinstance(error, aiohttp.WSServerHandshakeError):
            given = error.headers.get("Snapcube-Error") if error.headers else None
            reason = given or f"HTTP {error.status}; check the URL"
            return SnapcubeError(f"{self._name} refused the connection: {reason}")
        if isinstance(error, aiohttp.ClientConnectorCertificateError):
            reason = getattr(error.certificate_error, "verify_message", "").rstrip(".")
            return SnapcubeError(
                f"the certificate of {self._name} is not trusted ({reason}); use a name that is in "
                "it, and if it is self-signed, pass a copy as certificate_file"
            )
        if isinstance(error, aiohttp.ClientSSLError):
            return SnapcubeError(f"{self._name} does not answer with TLS; try http://")
        is_cut = isinstance(error, aiohttp.ServerDisconnectedError | aiohttp.ClientOSError)
        if is_cut and not (self.opened.done() or isinstance(error, aiohttp.ClientConnectorError)):
            return SnapcubeError(f"{self._name} hung up; if it has TLS, use https://")
        cause = getattr(error, "strerror", None) or type(error).__name__
        return SnapcubeError(f"cannot reach {self._name} ({cause}); is snapcube running there?")

    async def _receive(self) -> None:
        async with aiohttp.ClientSession(headers=self._headers) as session:
            opening = session.ws_connect(
                self._url, max_msg_size=_MAX_MESSAGE_BYTES, heartbeat=_HEARTBEAT_S, ssl=self._tls
            )
            async with await asyncio.wait_for(opening, _CONNECT_S) as socket:
                self.opened.set_result(None)
                await self._relay(socket)

    async def _relay(self, socket: aiohttp.ClientWebSocketResponse) -> None:
        asking = asyncio.create_task(self._ask(socket))
        try:
            while (message := await socket.receive()).type == aiohttp.WSMsgType.BINARY:
                self.inbox.put(bytes(message.data))
        finally:
            asking.cancel()
        if message.type == aiohttp.WSMsgType.TEXT:
            raise SnapcubeError(message.data)
        if message.type != aiohttp.WSMsgType.CLOSE or message.data != aiohttp.WSCloseCode.OK:
            raise SnapcubeError(f"lost the connection to {self._name}; connect again")

    async def _ask(self, socket: aiohttp.ClientWebSocketResponse) -> None:
        with suppress(ConnectionError):
            while await self._wanted.wait():
                self._wanted.clear()
                await socket.send_str("next")
