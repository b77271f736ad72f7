"""The viewer's socket, without a browser."""

import asyncio
import gc

import aiohttp

from service.harness import act
from snapcube.service.web.messages import unpack


def test_a_frame_frozen_while_others_were_on_their_way_stays(serve, monkeypatch):
    service = serve(camera="rgb", source={"simulated": {"size": 64, "fps": 20}})
    url = service.server.url

    async def watch():
        async with aiohttp.ClientSession() as session, session.ws_connect(f"{url}view") as socket:

            async def see(**view):
                await socket.send_json(view)
                return unpack(await socket.receive_bytes())

            (first, _), _, _ = [await see() for _ in range(3)]
            await see(still=first["key"])
            monkeypatch.setattr("snapcube.service.web.viewing._QUIET_S", 0)
            gc.collect()
            header, picture = await see(still=first["key"], mode="band")
            assert header["info"] == first["info"] and len(picture)
            header, picture = await see(still=first["key"], mode="band", pointer=[3, 4])
            assert header["pointer"]["at"] == [3, 4] and not len(picture)
            regions = [{"name": "a", "region": "0,0,9,9"}]
            answer = act(url, "spectra", regions=regions, still=first["key"])
            assert answer["name"] == f"spectra-frame-{first['info']['frame']}.csv"
            assert (await see(still="gone"))[0]["is_lost"]

    monkeypatch.setattr("snapcube.service.web.viewing._QUIET_S", 1e9)
    asyncio.run(watch())
