"""One port for the viewer, the stream, the controls and monitoring. It runs in its own thread."""

import asyncio
import logging
import ssl
import time
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.typedefs import Handler
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from snapcube.core.errors import SnapcubeError
from snapcube.core.validation import validated
from snapcube.service.config import Section
from snapcube.service.config import Server as ServerConfig
from snapcube.service.loop.analysing import load_table
from snapcube.service.loop.controls import Controls
from snapcube.service.loop.threads import Stopped, start_thread
from snapcube.service.status import Monitor
from snapcube.service.web.access import HEADERS, site_problem, token_problem
from snapcube.service.web.actions import ACTIONS, request_schema
from snapcube.service.web.downloads import download, list_saved
from snapcube.service.web.subscribers import (
    MAX_REQUEST_BYTES,
    CubeSubscriber,
    Encoder,
    Subscriber,
)
from snapcube.service.web.viewing import ViewSubscriber

logger = logging.getLogger(__name__)

_VIEWER = Path(__file__).with_name("viewer")
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_TICK_S, _SHUTDOWN_S, _HANDSHAKE_S = 0.5, 2.0, 10.0
_MAX_ACTIONS, _MAX_HTTP_CONNECTIONS = 4, 128
_MAX_TABLE_BYTES = 2**22
# Errors of a client's making: it broke off, or what it sent is not HTTP.
_CLIENT_ERRORS = (ConnectionError, HttpProcessingError, web.RequestPayloadError)


def _is_our_fault(record: logging.LogRecord) -> bool:
    return not (record.exc_info and isinstance(record.exc_info[1], _CLIENT_ERRORS))


logger.addFilter(_is_our_fault)


class Server:
    def __init__(self, controls: Controls, monitor: Monitor) -> None:
        self._controls, self._monitor = controls, monitor
        self._subscribers: set[Subscriber] = set()
        self._encoder = Encoder()
        self._acting, self._actions = ThreadPoolExecutor(_MAX_ACTIONS, "action"), 0
        self._files = {f"/{file.name}": file for file in _VIEWER.iterdir()}
        self._files["/"] = _VIEWER / "index.html"
        self._is_waking = False
        self._listener: asyncio.Server | None = None
        self.heartbeat = time.monotonic()
        self._runner = web.AppRunner(
            self._application(),
            logger=logger,
            access_log=None,
            shutdown_timeout=_SHUTDOWN_S,
            keepalive_timeout=30,
        )
        self._event_loop = asyncio.new_event_loop()
        self._thread = start_thread("server", self._event_loop.run_forever)
        try:
            self._call(self._listen())
        except BaseException:
            self.close()
            raise
        monitor.count_clients = self._subscribers.__len__
        controls.loop.on_capture.append(self._announce)
        controls.loop.on_result.append(self._announce)

    @property
    def url(self) -> str:
        assert self._listener is not None
        host, port = self._listener.sockets[0].getsockname()[:2]
        host = {"0.0.0.0": "localhost", "::": "localhost"}.get(host, host)
        scheme = "https" if self._config.tls else "http"
        return f"{scheme}://[{host}]:{port}/" if ":" in host else f"{scheme}://{host}:{port}/"

    @property
    def _config(self) -> ServerConfig:
        return self._controls.loop.config.server  # a reload may change it

    def close(self) -> None:
        self._call(self._shut_down())
        self._event_loop.call_soon_threadsafe(self._event_loop.stop)
        self._thread.join()
        self._event_loop.close()
        for threads in (self._encoder.threads, self._encoder.slow_threads, self._acting):
            threads.shutdown(wait=False, cancel_futures=True)

    def _call(self, work: Coroutine[Any, Any, None]) -> None:
        asyncio.run_coroutine_threadsafe(work, self._event_loop).result()

    def _application(self) -> web.Application:
        application = web.Application(middlewares=[self._guard], client_max_size=MAX_REQUEST_BYTES)
        application.add_routes(
            [
                *(web.get(path, self._file) for path in self._files),
                web.get("/stream", self._subscribe),
                web.get("/view", self._subscribe),
                web.get("/healthz", self._health),
                web.get("/metrics", self._metrics),
                web.get("/api/status", self._status),
                web.post("/api/class-table", self._load_table),
                web.get("/api/saved", self._saved),
                web.get("/saved/{kind}/{name}", self._download),
            ]
        )
        for name, action in ACTIONS.items():
            act = partial(self._act, name, request_schema(action))
            application.router.add_post(f"/api/{name}", act)
        return application

    async def _listen(self) -> None:
        host, port = self._config.host, self._config.port
        await self._runner.setup()
        if tls := self._config.tls:
            tls.sni_callback = self._use_newest_certificate
        try:
            self._listener = await self._event_loop.create_server(
                self._accept,
                host,
                port,
                ssl=tls,
                ssl_handshake_timeout=_HANDSHAKE_S if tls else None,
            )
        except (OSError, UnicodeError) as error:
            raise SnapcubeError(
                f"cannot listen on {host} port {port} ({getattr(error, 'strerror', error)}); "
                "stop the other snapcube, or choose another host or port"
            ) from error
        self._tick()

    def _use_newest_certificate(self, link: ssl.SSLObject | ssl.SSLSocket, *_: object) -> None:
        """A reload may have read a renewed one."""
        link.context = self._config.tls or link.context

    def _accept(self) -> web.RequestHandler:
        """Connections that only sit there must not use up the process's files: the oldest go."""
        assert self._runner.server is not None
        subscribed = {subscriber.request.protocol for subscriber in self._subscribers}
        others = [each for each in self._runner.server.connections if each not in subscribed]
        for connection in others[:-_MAX_HTTP_CONNECTIONS]:
            if connection.transport:
                connection.transport.abort()
        return self._runner.server()

    async def _shut_down(self) -> None:
        if self._listener:
            self._listener.close()
        subscribers = list(self._subscribers)
        for subscriber in subscribers:
            subscriber.end()
        with suppress(asyncio.TimeoutError):
            await asyncio.wait_for(
                asyncio.gather(*(s.closed.wait() for s in subscribers)), _SHUTDOWN_S
            )
        for subscriber in list(self._subscribers):
            subscriber.abort()
        await self._runner.cleanup()

    def _tick(self) -> None:
        self.heartbeat = time.monotonic()
        for subscriber in self._subscribers:
            if token_problem(subscriber.request, self._config):  # a reload revoked it
                subscriber.abort()
        if not any(subscriber.needs_spare for subscriber in self._subscribers):
            self._controls.stills.release_spare()
        self._wake()  # other classes come with no announcement
        self._event_loop.call_later(_TICK_S, self._tick)

    def _announce(self, _news: object) -> None:
        """From the loop's threads. At most one call waits, however fast frames come."""
        if self._subscribers and not self._is_waking:
            self._is_waking = True
            with suppress(RuntimeError):  # the server has closed
                self._event_loop.call_soon_threadsafe(self._wake)

    def _wake(self) -> None:
        self._is_waking = False
        for subscriber in self._subscribers:
            subscriber.wake()

    @web.middleware
    async def _guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            if problem := site_problem(request, self._config):
                response: web.StreamResponse = _failure(403, problem)
            elif request.path not in self._files and (
                problem := token_problem(request, self._config)
            ):
                response = _failure(401, problem)
            else:
                response = await handler(request)
        except SnapcubeError as error:
            response = _failure(400, str(error))
        except Stopped:
            response = _failure(503, "the service is stopping")
        if not response.prepared:
            response.headers.update(HEADERS)
        return response

    async def _file(self, request: web.Request) -> web.Response:
        file = self._files[request.path]
        return web.Response(text=file.read_text("utf-8"), content_type=_TYPES[file.suffix])

    async def _subscribe(self, request: web.Request) -> web.StreamResponse:
        if len(self._subscribers) >= self._config.max_clients:
            return _failure(503, "it has too many clients; close one, or raise server.max_clients")
        parts = request, self._controls, self._encoder
        subscriber = (
            CubeSubscriber(*parts, self._monitor.client_cubes)
            if request.path == "/stream"
            else ViewSubscriber(*parts)
        )
        self._subscribers.add(subscriber)
        try:
            return await subscriber.serve()
        finally:
            self._subscribers.remove(subscriber)

    async def _health(self, _request: web.Request) -> web.Response:
        problems = self._monitor.problems()
        return web.Response(
            text="\n".join(problems or ["ok"]) + "\n", status=503 if problems else 200
        )

    async def _metrics(self, _request: web.Request) -> web.Response:
        text = await asyncio.to_thread(generate_latest, self._monitor.registry)
        return web.Response(body=text, headers={"Content-Type": CONTENT_TYPE_LATEST})

    async def _status(self, _request: web.Request) -> web.Response:
        return web.json_response(self._monitor.status())

    async def _saved(self, request: web.Request) -> web.Response:
        return await list_saved(self._controls.loop.config, request)

    async def _download(self, request: web.Request) -> web.StreamResponse:
        return await download(self._controls.loop.config, request)

    async def _act(self, name: str, schema: type[Section], request: web.Request) -> web.Response:
        # A form on another site cannot send this type, whatever its browser does about Origin.
        if request.content_type != "application/json":
            return _failure(415, "send a JSON object, with Content-Type: application/json")
        try:
            body = await request.json() if request.can_read_body else {}
        except (ValueError, LookupError, RecursionError, *_CLIENT_ERRORS) as error:
            raise SnapcubeError("the request is not JSON; send an object such as {}") from error
        return await self._run(partial(ACTIONS[name], **dict(validated(schema, body, name))))

    async def _load_table(self, request: web.Request) -> web.Response:
        if request.content_type != "application/octet-stream":  # nor can a form send this
            return _failure(415, "send the file, with Content-Type: application/octet-stream")
        try:
            content = await request.clone(client_max_size=_MAX_TABLE_BYTES).read()
        except web.HTTPRequestEntityTooLarge:
            return _failure(413, f"a table may have {_MAX_TABLE_BYTES // 2**20} MiB; cut it down")
        name = request.query.get("name", "the table")
        return await self._run(partial(load_table, content=content, name=name))

    async def _run(self, work: Callable[[Controls], Any]) -> web.Response:
        if self._actions >= _MAX_ACTIONS:
            return _failure(503, "too many requests are under way; try again in a moment")
        self._actions += 1
        try:
            answer = await self._event_loop.run_in_executor(self._acting, work, self._controls)
        finally:
            self._actions -= 1
        return web.json_response(answer or {})


def _failure(status: int, reason: str) -> web.Response:
    # A WebSocket client sees only the headers of a refused handshake.
    header = " ".join(reason.split()).encode("ascii", "replace").decode()
    header = "".join(filter(str.isprintable, header))[:1000]
    return web.json_response({"error": reason}, status=status, headers={"Snapcube-Error": header})
