import gzip
import json

import pytest

from aucwatch.config.model import FieldMapping, Settings
from aucwatch.decode import parse_body
from aucwatch.forward.count import count_events
from aucwatch.web.replies import Refusal

EVENTS = [{"id": f'{{"\\{n}\n', "score": 0.5, "more": {"a": [{}]}} for n in range(40)]
BODIES = [
    json.dumps(EVENTS),
    json.dumps(EVENTS, indent=1),
    json.dumps(EVENTS[0], indent=1),
    "".join(map(json.dumps, EVENTS)),
    "\ufeff" + "\r\n \n".join(map(json.dumps, EVENTS)),
    "id,score\n" + '"a\n""b""",0.5\n\n' * 40,
    "sep=;\nid;score\r\n" + "a b;0.5\r\n" * 40,
    '{"score":1,"label":1}\n{"score":\n{"score":1,"label":1}\n',
]


@pytest.mark.parametrize("body", [text.encode() for text in BODIES], ids=range(len(BODIES)))
def test_the_count_is_the_daemons_wherever_the_body_is_cut(body):
    expected = len(parse_body(body, "", FieldMapping(), Settings()))
    for step in (1, 7, len(body)):
        pieces = [body[:100], *(body[start : start + step] for start in range(100, len(body), step))]
        assert count_events(pieces, 2**20) == expected
    assert count_events([gzip.compress(body[:100]) + gzip.compress(body[100:]), b"\0"], 2**20) == expected


@pytest.mark.parametrize(("body", "status"), [(gzip.compress(b"{}" * 9000), 413), (gzip.compress(b"{}")[:-3], 400)])
def test_gzip_that_is_too_large_or_cut_short_is_refused(body, status):
    with pytest.raises(Refusal) as refusal:
        count_events([body], 10_000)
    assert refusal.value.status == status
