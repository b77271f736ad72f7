"""Saved work over HTTP: its list, and each thing as a file or a ZIP archive."""

import asyncio
from urllib.parse import quote

from aiohttp import hdrs, web
from aiohttp.helpers import content_disposition_header
from pydantic import Field

from snapcube.core.validation import validated
from snapcube.service.config import Config, Section
from snapcube.service.loop import saved
from snapcube.service.web.access import HEADERS, options_of, signed


class _Listing(Section):
    count: int = Field(default=50, ge=1, le=100_000)


async def list_saved(config: Config, request: web.Request) -> web.Response:
    count = validated(_Listing, options_of(request), "the list's options").count
    found = await asyncio.to_thread(saved.listing, config.output, count)
    for item in found["items"]:
        path = f"/saved/{item['kind']}/{quote(item['name'], errors='surrogateescape')}"
        item["url"] = signed(path, config.server).removeprefix("/")
    return web.json_response(found)


async def download(config: Config, request: web.Request) -> web.StreamResponse:
    kind, name = request.match_info["kind"], request.match_info["name"]
    path = await asyncio.to_thread(saved.find, config.output, kind, name)
    file_name = f"{kind}-{name}.zip" if path.is_dir() else name
    headers = HEADERS | {
        hdrs.CONTENT_TYPE: "application/zip" if path.is_dir() else "application/octet-stream",
        hdrs.CONTENT_DISPOSITION: content_disposition_header("attachment", filename=file_name),
    }
    response = web.StreamResponse(headers=headers)
    await response.prepare(request)
    if request.method == hdrs.METH_GET:
        pieces = saved.zipped(path) if path.is_dir() else saved.contents(path)
        while (piece := await asyncio.to_thread(next, pieces, None)) is not None:
            await response.write(piece)
    return response
