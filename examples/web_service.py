"""A model server that reports to aucwatch. Start `aucwatch run`, then:

python examples/web_service.py
curl localhost:8000/predict -d '{"id": "tx-1", "amount": 950, "country": "DE"}'
curl localhost:8000/predict -d '{"id": "tx-2", "amount": 12, "country": "FR"}'
curl localhost:8000/outcome -d '{"id": "tx-1", "fraud": true}'
curl localhost:8000/outcome -d '{"id": "tx-2", "fraud": false}'
curl localhost:9282/v1/report
"""

import os

from aiohttp import web

from aucwatch.client import Client

monitor = Client(os.environ.get("AUCWATCH_URL", "http://127.0.0.1:9282"), model="fraud", version="1")


def fraud_risk(amount: float) -> float:
    """Stands in for your model."""
    return abs(amount) / (abs(amount) + 500)


async def predict(request: web.Request) -> web.Response:
    payment = await request.json()
    risk = fraud_risk(payment["amount"])
    # This only queues the event, so it is safe in an event loop, and when the daemon is down.
    monitor.score(payment["id"], risk, country=payment.get("country"))
    return web.json_response({"risk": risk})


async def outcome(request: web.Request) -> web.Response:
    report = await request.json()
    monitor.label(report["id"], report["fraud"])
    return web.Response(status=204)


if __name__ == "__main__":
    app = web.Application()
    app.add_routes([web.post("/predict", predict), web.post("/outcome", outcome)])
    with monitor:
        web.run_app(app, host="127.0.0.1", port=int(os.environ.get("PORT", "8000")))
