from tests.support.rig import DAY


def test_a_segment_that_retires_with_its_version_takes_its_reference_along(rig_with):
    def send(version, *values):
        rig.send(*({"version": version, "c": c, "score": n % 7, "label": n % 2} for c in values for n in range(4000)))

    rig = rig_with(segments=["c"], retire_after="2d", reference={"first": 2000})
    send("1", "ended", "lasting")
    assert [found["progress"] for found in rig.report()["references"]] == [1, 1, 1]
    rig.advance(DAY)
    send("2", "lasting")
    rig.advance(1.5 * DAY)
    assert [found["segment"] for found in rig.report()["references"]] == ["", "c=lasting"]
