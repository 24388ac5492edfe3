"""The peer: what people write for themselves. aiohttp, `json.loads` a line, one River window and a gauge.

The gauge reads the window at scrape time only, which is the quickest way to write it.
"""

import json
import sys

from aiohttp import web
from prometheus_client import Gauge, generate_latest
from river.metrics import RollingROCAUC

window = RollingROCAUC(window_size=100_000)
Gauge("auc", "AUC of the last 100,000 pairs.").set_function(window.get)


async def events(request):
    lines = (await request.read()).splitlines()
    for line in lines:
        event = json.loads(line)
        window.update(bool(event["label"]), event["score"])
    return web.json_response({"accepted": len(lines)})


async def metrics(_):
    return web.Response(body=generate_latest())


app = web.Application(client_max_size=2**25)
app.add_routes([web.post("/v1/events", events), web.get("/metrics", metrics)])
web.run_app(app, host="127.0.0.1", port=int(sys.argv[1]), print=None, access_log=None)
