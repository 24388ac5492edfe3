"""A real Apache Kafka, broker and controller in one process, that listens on loopback only."""

import base64
import json
import subprocess
import uuid

from confluent_kafka import KafkaException, Producer
from confluent_kafka.admin import AdminClient, NewTopic

from tests.support.outside import eventually, free_port, program

USER, PASSWORD = "watcher", "s3cret-of-the-watcher"

_JVM = [
    *("-Xms64m", "-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData"),
    *("-Djava.net.preferIPv4Stack=true", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"),
]
_SETTINGS = """
process.roles=broker,controller
node.id=1
log.dirs={data}
listeners=PLAINTEXT://{address},SASL_PLAINTEXT://{guarded},CONTROLLER://{controller}
advertised.listeners=PLAINTEXT://{address},SASL_PLAINTEXT://{guarded},CONTROLLER://{controller}
controller.listener.names=CONTROLLER
controller.quorum.voters=1@{controller}
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,SASL_PLAINTEXT:SASL_PLAINTEXT,CONTROLLER:PLAINTEXT
sasl.enabled.mechanisms=PLAIN,OAUTHBEARER
listener.name.sasl_plaintext.oauthbearer.sasl.jaas.config=\
org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker";
listener.name.sasl_plaintext.oauthbearer.connections.max.reauth.ms=3600000
listener.name.sasl_plaintext.plain.sasl.jaas.config=\
org.apache.kafka.common.security.plain.PlainLoginModule required user_{user}="{password}";
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
super.users=User:ANONYMOUS
auto.create.topics.enable=false
offsets.topic.num.partitions=1
offsets.topic.replication.factor=1
transaction.state.log.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
group.initial.rebalance.delay.ms=0
group.min.session.timeout.ms=1000
broker.heartbeat.interval.ms=300
broker.session.timeout.ms=3000
log.retention.ms=-1
log.cleaner.dedupe.buffer.size=4194304
log.index.size.max.bytes=262144
"""


def new_cluster_id():
    return base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")


class Kafka:
    """Use as a context manager. Anyone may do anything at `address`; `guarded` needs USER, who has no rights."""

    def __init__(self, folder, more_settings=""):
        self._java = [program("kafka-java"), *_JVM]
        self._settings, self._log = folder / "server.properties", folder / "kafka.log"
        self.address, self.guarded, controller = (f"127.0.0.1:{free_port()}" for _ in range(3))
        places = {"address": self.address, "guarded": self.guarded, "controller": controller, "data": folder / "data"}
        self._settings.write_text((_SETTINGS + more_settings).format(user=USER, password=PASSWORD, **places))

    def format(self, cluster, *flags):
        formatting = ["kafka.tools.StorageTool", "format", f"--cluster-id={cluster}", f"--config={self._settings}"]
        subprocess.run([*self._java, *formatting, *flags], check=True, capture_output=True)

    def __enter__(self):
        self.format(new_cluster_id())
        self.start()
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        del self.admin

    def client(self, **options):
        """Settings for a client of the test's own."""
        quiet = {"bootstrap.servers": self.address, "log_level": 0, "reconnect.backoff.max.ms": 300}
        return quiet | {name.replace("_", "."): value for name, value in options.items()}

    def start(self):
        self.launch()
        self.wait_until_up()

    def launch(self):
        self.admin = AdminClient(self.client())
        with self._log.open("a") as log:
            self.process = subprocess.Popen([*self._java, "kafka.Kafka", str(self._settings)], stdout=log, stderr=log)

    def wait_until_up(self):
        def answers():
            assert self.process.poll() is None, self._log.read_text()
            try:
                return self.admin.list_topics(timeout=1).brokers
            except KafkaException:
                return False

        try:
            eventually(answers)
        except BaseException:
            self.process.kill()
            raise

    def stop(self):
        self.process.terminate()
        self.process.wait(60)

    def create(self, replicas=1, **partitions):
        for future in self.admin.create_topics(
            [NewTopic(name, count, replicas) for name, count in partitions.items()]
        ).values():
            future.result()
        eventually(lambda: partitions.keys() <= self.admin.list_topics(timeout=10).topics.keys())

    def replace(self, **partitions):
        """Delete topics, and create them empty under new ids."""
        for future in self.admin.delete_topics(list(partitions)).values():
            future.result()
        eventually(lambda: partitions.keys().isdisjoint(self.admin.list_topics(timeout=10).topics))
        self.create(**partitions)

    def produce(self, records, **options):
        """Each record is (topic, partition, value) or that and a Unix time. A dict is sent as JSON, keyed by model."""
        producer, failures = Producer(self.client(enable_idempotence=True, **options)), []
        for topic, partition, value, *time in records:
            extra = {"timestamp": round(time[0] * 1000)} if time else {}
            extra |= {} if partition is None else {"partition": partition}
            key, value = (value.get("model"), json.dumps(value)) if isinstance(value, dict) else (None, value)
            if len(producer) > 50_000:
                producer.flush()
            producer.produce(topic, value, key, on_delivery=lambda error, _: error and failures.append(error), **extra)
        assert not producer.flush(60)
        assert not failures, failures[0]
