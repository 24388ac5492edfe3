"""Which of a logged call's ids is the one that its label will have."""

import re
from collections.abc import Mapping
from typing import Any

from aucwatch.decode.json.load import load_one
from aucwatch.decode.paths import dig
from aucwatch.decode.raw import shown

_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_NOT_PASSED = "before KServe 0.16 the logger passes on no header of a response, so have callers set Ce-Id"
_DOUBTS = {
    "passed": "ids are taken from X-Request-Id and are UUIDs. Envoy and Istio replace an outside caller's, and then no "
    "label joins: have callers set Ce-Id or a header of your own, and name it with ?id_from=",
    "body": "ids are taken from the reply's body and are UUIDs, which the server makes up for a request with no id. "
    "If callers set Ce-Id or another header instead, no label joins: name it with ?id_from=, or confirm ?id_from=body",
    "ce-id": "ids are taken from Ce-Id and are UUIDs, which the logger makes up for a caller that sets none, and then "
    f"no label joins. Name the caller's header with ?id_from=, or confirm ?id_from=Ce-Id; {_NOT_PASSED}",
}


def call_id(response: Mapping[str, Any], headers: Mapping[str, str], source: str | None, notices: list[str]) -> Any:
    """`source` is `?id_from=`: places to try in turn, with commas between. Header names are in lower case."""
    passed = _passed_headers(headers.get("ce-metadata", "{}"))
    in_body = str(found) if type(found := response.get("id")) is int else found
    if source:
        for place, name in enumerate(source.lower().split(",")):
            if found := in_body if name == "body" else passed.get(name) or headers.get(name):
                if place and name in _DOUBTS and isinstance(found, str) and _UUID.fullmatch(found):
                    notices.append(_DOUBTS[name])
                return found
        hint = f"; list a header under the logger's metadataHeaders, spelled like X-Order-Id; {_NOT_PASSED}"
        raise ValueError(f"id_from is {shown(source)}, but the response has no id there{hint * (source != 'body')}")

    ids = {"body": in_body, "passed": passed.get("x-request-id"), "ce-id": headers.get("ce-id")}
    # The server, the mesh and the logger each make up a UUID, so any other id is the caller's.
    for found in (*ids.values(), headers.get("x-request-id")):
        if found and not (isinstance(found, str) and _UUID.fullmatch(found)):
            return found
    origin = next((name for name in ("passed", "body", "ce-id") if ids[name]), None)
    if origin is None:
        return headers.get("x-request-id")
    if origin != "body" or ids["ce-id"] not in (None, in_body):
        notices.append(_DOUBTS[origin])
    return ids[origin]


def _passed_headers(metadata: str) -> dict[str, Any]:
    try:
        passed = load_one(metadata.encode())
    except ValueError:
        return {}
    return {name.lower(): dig(values, "0") for name, values in passed.items()} if isinstance(passed, dict) else {}
