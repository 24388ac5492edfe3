"""What a sender is told."""


def test_a_flood_of_one_cause_hides_no_other(rig_with):
    rig = rig_with()
    receipt = rig.send(*[{"score": 1, "label": "maybe"}] * 500, *[{"score": "high", "label": 1}] * 30)
    assert [error.line for error in receipt.errors] == [*range(1, 101), 501]
    assert {example.reason for example in rig.recorder.rejections.latest} == {"bad_label", "bad_score"}
