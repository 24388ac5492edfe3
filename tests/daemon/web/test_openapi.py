import jsonschema
import pytest
from openapi_spec_validator import validate

from aucwatch.web.app import build_app
from tests.support.daemon import ClockedDaemon


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    with ClockedDaemon(tmp_path_factory.mktemp("daemon"), in_memory=True) as daemon:
        yield daemon


def test_the_document_is_valid_and_has_the_routes_of_the_router(daemon):
    document = daemon.get("/openapi.json").json
    validate(document)
    assert {(method.upper(), path) for path, methods in document["paths"].items() for method in methods} == {
        (route.method, route.resource.canonical)
        for route in build_app(daemon.daemon).router.routes()
        if route.method != "HEAD" and not route.resource.canonical.startswith("/-/page/")
    }


@pytest.mark.parametrize("body", [b'{"score":0.5,"label":1}', b'{"score":"x","label":1}', b""])
def test_answers_are_as_described(daemon, body):
    document = daemon.get("/openapi.json").json
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            query = "?model=a" * any(parameter["required"] for parameter in operation["parameters"])
            reply = daemon.request(method.upper(), path + query, body if "requestBody" in operation else None)
            content = operation["responses"][str(reply.status)]["content"][reply.headers.get_content_type()]
            if content["schema"]:
                jsonschema.validate(reply.json, content["schema"] | {"components": document["components"]})
