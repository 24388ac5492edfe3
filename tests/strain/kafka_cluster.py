"""Three brokers behind TLS and SCRAM, one of them killed mid-stream. Nothing is lost or doubled, and no secret shows.

python -m tests.strain.kafka_cluster
"""

import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from tests.e2e.kafka.helpers import exported, mapping, pairs, truth
from tests.support.daemon import DaemonProcess, aucwatch
from tests.support.kafka import PASSWORD, USER, Kafka, new_cluster_id
from tests.support.outside import eventually, free_port

MODELS, PAIRS_EACH = 6, 20_000
WRONG_PASSWORD = "not-what-the-broker-knows"
NODE = """
node.id={node}
controller.quorum.voters={voters}
listeners=PLAINTEXT://{{address}},SASL_SSL://{{guarded}},CONTROLLER://{controller}
advertised.listeners=PLAINTEXT://{{address}},SASL_SSL://{{guarded}},CONTROLLER://{controller}
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,CONTROLLER:PLAINTEXT
sasl.enabled.mechanisms=SCRAM-SHA-512
listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;
ssl.keystore.type=PEM
ssl.keystore.location={keystore}
super.users=User:ANONYMOUS;User:{{user}}
default.replication.factor=3
offsets.topic.replication.factor=3
min.insync.replicas=2
"""


def certificate(folder, name):
    """Self-signed, for loopback: its file, and that of the key with the certificate."""
    public, keystore = folder / f"{name}.crt", folder / f"{name}.pem"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=kafka -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-keyout", keystore, "-out", public], check=True, capture_output=True)
    keystore.write_text(keystore.read_text() + public.read_text())
    return str(public), keystore


def start_brokers(stack, folder, keystore):
    controllers, cluster, brokers = [f"127.0.0.1:{free_port()}" for _ in range(3)], new_cluster_id(), []
    voters = ",".join(f"{node}@{address}" for node, address in enumerate(controllers))
    for node, controller in enumerate(controllers):
        (home := folder / f"broker{node}").mkdir()
        broker = Kafka(home, NODE.format(node=node, voters=voters, controller=controller, keystore=keystore))
        broker.format(cluster, f"--add-scram=SCRAM-SHA-512=[name={USER},password={PASSWORD}]")
        brokers.append(broker)
    for broker in brokers:
        broker.launch()
        stack.push(broker)
    for broker in brokers:
        broker.wait_until_up()
    eventually(lambda: len(brokers[0].admin.list_topics(timeout=10).brokers) == 3)
    return brokers


def start_daemon(stack, folder, brokers, group, password, authority):
    config = mapping(brokers[0], group, "pairs", labels={"wait": "1s", "grace": "0s"})
    options = {"security.protocol": "SASL_SSL", "ssl.ca.location": authority, "sasl.mechanism": "SCRAM-SHA-512"}
    options |= {"sasl.username": USER, "sasl.password": password}
    config["sources"][0] |= {"brokers": [broker.guarded for broker in brokers], "options": options}
    return stack.enter_context(DaemonProcess(folder / group, config))


def shown_by(daemon):
    checked = aucwatch("check-config", daemon.config_file)
    pages = [daemon.get(path).text for path in ("/metrics", "/v1/report", "/-/page/overview")]
    return "".join([daemon.log, checked.stdout, checked.stderr, *pages])


def main(stack, folder):
    authority, keystore = certificate(folder, "brokers")
    brokers = start_brokers(stack, folder, keystore)
    brokers[0].create(replicas=3, pairs=6)
    daemon = start_daemon(stack, folder, brokers, "right", PASSWORD, authority)
    refused = {
        "Authentication failed": start_daemon(stack, folder, brokers, "wrong", WRONG_PASSWORD, authority),
        "certificate verify failed": start_daemon(
            stack, folder, brokers, "untrusting", PASSWORD, certificate(folder, "stranger")[0]
        ),
    }
    for each in refused.values():
        assert each.post([{"id": "a", "score": 0.5}]).status == 200
    eventually(lambda: daemon.metric("kafka_up") == daemon.metric("kafka_references_shared") == 1)

    # The group's coordinator is the worst to lose. It also leads a third of the partitions.
    victim = brokers[brokers[0].admin.describe_consumer_groups(["right"])["right"].result().coordinator.id]
    survivor = next(broker for broker in brokers if broker is not victim)
    # Pairs without ids, so that a record read twice would count twice.
    events = {f"m{number}": pairs(f"m{number}", PAIRS_EACH, 0) for number in range(MODELS)}
    killed_at = []

    def records():
        for at in range(PAIRS_EACH):
            if at == PAIRS_EACH // 2:
                accepted = eventually(lambda: daemon.report()["accepted"])
                victim.process.kill()
                killed_at.append(time.monotonic())
                print(f"killed the coordinator with {at * MODELS:,} records produced and {accepted:,} read")
            for partition, own in enumerate(events.values()):
                yield "pairs", partition, own[at]

    survivor.produce(records())
    expected = {model: [truth(own)] for model, own in events.items()}
    eventually(lambda: exported(daemon) == expected, 120)
    print(f"every AUC equals scikit-learn's {time.monotonic() - killed_at[0]:.0f} s after the kill")
    eventually(lambda: daemon.metric("kafka_up") == 1 and daemon.metric("source_backlog") == 0)
    assert daemon.report()["accepted"] == MODELS * PAIRS_EACH
    assert PASSWORD not in shown_by(daemon)
    print(daemon.log)

    for cause, each in refused.items():
        print(each.log)
        assert cause in each.log
        assert (each.metric("kafka_up"), each.metric("source_backlog"), each.metric("pending_predictions")) == (0, 1, 1)
        shown = shown_by(each)
        assert PASSWORD not in shown
        assert WRONG_PASSWORD not in shown
    print("refused daemons name the cause, show as down and hold their waits; no password was shown")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        main(stack, Path(folder))
