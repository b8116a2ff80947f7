"""`python s3_proxy.py PORT STORE_PORT SECONDS N`: passes requests to the store on loopback late, and fails one in N.

The failures take turns: an internal error, a request to slow down, a lost answer to a request that was carried out,
and an answer that breaks off. `GET /failures` counts them.
"""

import asyncio
import sys
from itertools import count

from aiohttp import ClientSession, TCPConnector, web
from yarl import URL

port, store_port, seconds, every = int(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3]), int(sys.argv[4])
numbers, failures = count(1), []
HOP_BY_HOP = {"connection", "expect", "transfer-encoding"}


def end_to_end(headers):
    return {name: value for name, value in headers.items() if name.lower() not in HOP_BY_HOP}


async def handle(request):
    if request.path == "/failures":
        return web.json_response(len(failures))
    body, number = await request.read(), next(numbers)
    fault = number // every % 4 if every and number % every == 0 else None
    failures.extend([] if fault is None else [fault])
    await asyncio.sleep(seconds)
    if fault in (0, 1):
        status, code = ((500, "InternalError"), (503, "SlowDown"))[fault]
        return web.Response(status=status, text=f"<Error><Code>{code}</Code></Error>", content_type="application/xml")
    url = URL(f"http://127.0.0.1:{store_port}{request.raw_path}", encoded=True)
    options = {"headers": end_to_end(request.headers), "data": body or None, "allow_redirects": False}
    async with request.app["session"].request(request.method, url, **options) as answer:
        content = await answer.read()
    response = web.StreamResponse(status=answer.status, headers=end_to_end(answer.headers))
    if fault is None or (fault == 3 and content):
        await response.prepare(request)
        await response.write(content if fault is None else content[: len(content) // 2])
    if fault is not None:
        request.transport.close()
    return response


async def application():
    app = web.Application(client_max_size=1 << 30, handler_args={"auto_decompress": False})
    automatic = ("Accept-Encoding", "Content-Type")
    app["session"] = ClientSession(connector=TCPConnector(limit=0), auto_decompress=False, skip_auto_headers=automatic)
    app.router.add_route("*", "/{path:.*}", handle)
    return app


web.run_app(application(), host="127.0.0.1", port=port, print=None, access_log=None)
