"""The labels of targets and of alerts, as the tests of the rules expect them."""

JOB = {"job": "ml/pods", "namespace": "ml"}


def pod(name):
    return JOB | {"instance": f"{name}:9282", "pod": name, "node": f"node-of-{name}", "release": "monitoring"}


def alert(name, severity, **labels):
    return JOB | {"alertname": f"Aucwatch{name}", "severity": severity} | labels


DROPPED = alert("AUCDropped", "critical", model="fraud", version="1")
WHOLE = DROPPED | {"version": "*"}
NOTICE = alert("SupersededAUCDropped", "info", model="fraud", version="1")
SHIFTED = alert("ScoresShifted", "warning", model="fraud", version="1")
UNDEFINED = alert("AUCUndefined", "warning", model="fraud", version="1")
STALLED = alert("LabelsStalled", "warning", model="fraud")
STOPPED = alert("EventsStopped", "warning", model="fraud")
REJECTIONS = alert("RejectionsHigh", "warning")
REFUSING = alert("RefusingWrites", "critical")
RELOAD = alert("ReloadFailed", "warning")
PARTIAL = alert("PoolPartial", "warning")
DOWN = alert("Down", "critical")
