"""Clients log in by each mechanism, as users that Kafka's tool and ours have made."""

import re
import subprocess
from base64 import b64encode
from contextlib import closing
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from unittest import mock

import pytest
from confluent_kafka import Consumer, KafkaError, Producer, TopicPartition
from kafka import KafkaProducer
from kafka.protocol.sasl import SaslBytesRequest

from differential.wire import Connection
from harness.brokers import BROKERS, HOST, Corelane, Kafka, free_ports
from harness.clients import FRANZ_GO, JAVA, SILENCE_TIMEOUT_S, Driver
from harness.cluster import Cluster, wait_for
from harness.contract import ClientError, Record
from harness.issuer import ALGORITHMS, AUDIENCE, CLIENT_SECRET, NAME, Issuer

PLAIN, SCRAM_256, SCRAM_512, BEARER = "PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"
PACKAGE = "org.apache.kafka.common.security"
MODULES = {
    PLAIN: f"{PACKAGE}.plain.PlainLoginModule required",
    SCRAM_256: f"{PACKAGE}.scram.ScramLoginModule required",
    SCRAM_512: f"{PACKAGE}.scram.ScramLoginModule required",
    BEARER: f"{PACKAGE}.oauthbearer.OAuthBearerLoginModule required",
}
# The one password of every user and mechanism.
USER, PASSWORD = "ann@example.org", CLIENT_SECRET
LOGIN_FAILED = 58

pytestmark = pytest.mark.one_node(reason="it starts a node with listeners of its own")
each_mechanism = pytest.mark.parametrize("mechanism", MODULES, ids=str.lower)


@dataclass
class Site:
    cluster: Cluster
    issuer: Issuer
    java: Driver
    directory: Path
    # Of the listener for logins, and of one where they last 1.5 s.
    address: str
    brief_address: str

    def tool(self, name, *arguments, address=None):
        server = ("--bootstrap-server", address or self.cluster.bootstrap)
        return self.java.tool(f"org.apache.kafka.tools.{name}", *server, *arguments)

    def configure_user(self, user, *arguments):
        entity = ("--entity-type", "users", "--entity-name", user)
        status, output = self.tool("ConfigCommand", *entity, *arguments)
        assert status == 0, output
        return output

    def properties(self, mechanism, user=USER, password=PASSWORD):
        """A file for Java's tools, and for ours."""
        options = f'username="{user}" password="{password}"'
        lines = ["security.protocol=SASL_PLAINTEXT", f"sasl.mechanism={mechanism}"]
        if mechanism == BEARER:
            options = f'clientId="{user}" clientSecret="{password}"'
            handler = f"{PACKAGE}.oauthbearer.OAuthBearerLoginCallbackHandler"
            lines.append(f"sasl.login.callback.handler.class={handler}")
            lines.append(f"sasl.oauthbearer.token.endpoint.url={self.issuer.token_url}")
        lines.append(f"sasl.jaas.config={MODULES[mechanism]} {options};")
        path = self.directory / "client.properties"
        path.write_text("\n".join(lines))
        return str(path)

    def corelane(self, login, *arguments, stdin=""):
        command = [Corelane.binary(), *arguments, "--bootstrap-server", self.address]
        command += ["--command-config", login]
        return subprocess.run(command, input=stdin, capture_output=True, text=True, check=False)

    def knows(self, mechanism, user, password):
        login = self.properties(mechanism, user, password)
        return self.corelane(login, "topic", "list").returncode == 0


def listener_settings(name, issuer):
    prefix = f"listener.name.{name}"
    lines = {mechanism: f"{module};" for mechanism, module in MODULES.items()}
    lines[PLAIN] = f'{MODULES[PLAIN]} "user_{USER}"="{PASSWORD}";'
    return {
        **{f"{prefix}.{each.lower()}.sasl.jaas.config": line for each, line in lines.items()},
        f"{prefix}.sasl.enabled.mechanisms": ",".join(MODULES),
        f"{prefix}.oauthbearer.sasl.server.callback.handler.class": (
            f"{PACKAGE}.oauthbearer.OAuthBearerValidatorCallbackHandler"
        ),
        f"{prefix}.sasl.oauthbearer.jwks.endpoint.url": issuer.keys_url,
        f"{prefix}.sasl.oauthbearer.expected.issuer": NAME,
        f"{prefix}.sasl.oauthbearer.expected.audience": AUDIENCE,
    }


@pytest.fixture(scope="module")
def issuer(tmp_path_factory):
    with closing(Issuer(tmp_path_factory.mktemp("issuer"))) as issuer:
        allowed = f"-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls={issuer.keys_url}"
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("JAVA_TOOL_OPTIONS", f"{allowed},{issuer.token_url}")
            yield issuer


@pytest.fixture(scope="module")
def site(request, tmp_path_factory, issuer):
    directory = tmp_path_factory.mktemp("logins")
    settings = listener_settings("users", issuer) | listener_settings("brief", issuer)
    broker = BROKERS[request.config.getoption("broker")](directory, settings)
    users, brief, controller, http = (f"{HOST}:{port}" for port in free_ports(4, broker.port))
    broker.settings |= {
        "listeners": f"PLAINTEXT://{broker.address},USERS://{users},BRIEF://{brief}",
        "listener.security.protocol.map": (
            "CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,USERS:SASL_PLAINTEXT,BRIEF:SASL_PLAINTEXT"
        ),
        "listener.name.brief.connections.max.reauth.ms": "1500",
    }
    if isinstance(broker, Kafka):
        broker.settings["listeners"] += f",CONTROLLER://{controller}"
        broker.settings["controller.quorum.voters"] = f"1@{controller}"
    else:
        broker.settings["http.listener"] = http
    with broker, closing(Cluster(broker)) as cluster:
        site = Site(cluster, issuer, cluster.shared(JAVA), directory, users, brief)
        for scram in (SCRAM_256, SCRAM_512):
            site.configure_user(USER, "--alter", "--add-config", f"{scram}=[password={PASSWORD}]")
        wait_for(lambda: site.knows(SCRAM_512, USER, PASSWORD), True)
        yield site


def produce_by_java(site, topic, login, address, count, per_second):
    """Returns the producer's metrics."""
    amounts = ("--num-records", str(count), "--throughput", str(per_second), "--record-size", "9")
    options = ("--topic", topic, "--command-config", login, "--print-metrics", *amounts)
    status, output = site.tool("ProducerPerformance", *options, address=address)
    assert status == 0, output
    site.cluster.await_end_offsets(topic, [count])
    return dict(re.findall(r"producer-metrics:([\w-]+):.*: (\S+)", output))


def librdkafka_settings(site, mechanism, password=PASSWORD):
    login = {"sasl.username": USER, "sasl.password": password}
    if mechanism == BEARER:
        token = site.issuer.token(USER, aud=AUDIENCE if password == PASSWORD else "others")
        login = {"oauth_cb": lambda _: (token, 2**31)}
    protocol = {"security.protocol": "SASL_PLAINTEXT", "sasl.mechanism": mechanism}
    return {"bootstrap.servers": site.address, "log_level": 0, **protocol, **login}


@each_mechanism
def test_java(site, topic, mechanism):
    site.cluster.create(topic, 1)
    produce_by_java(site, topic, site.properties(mechanism), site.address, 3, -1)
    if mechanism != BEARER:
        wrong = ("--command-config", site.properties(mechanism, password="wrong"))
        status, output = site.tool("TopicCommand", "--list", *wrong, address=site.address)
        assert status != 0
        assert "Authentication failed" in output


@pytest.mark.parametrize("mechanism", [SCRAM_512, BEARER], ids=str.lower)
def test_java_renews_its_login(site, topic, mechanism):
    site.cluster.create(topic, 1)
    metrics = produce_by_java(site, topic, site.properties(mechanism), site.brief_address, 25, 10)
    assert float(metrics["successful-reauthentication-total"]) > 0
    assert float(metrics["failed-reauthentication-total"]) == 0


@each_mechanism
def test_librdkafka(site, topic, mechanism):
    site.cluster.create(topic, 1)
    producer = Producer(librdkafka_settings(site, mechanism))
    producer.produce(topic, b"value")
    assert producer.flush(SILENCE_TIMEOUT_S) == 0
    settings = {"group.id": topic, "enable.auto.commit": False}
    with closing(Consumer(librdkafka_settings(site, mechanism) | settings)) as consumer:
        consumer.assign([TopicPartition(topic, 0, 0)])
        assert consumer.poll(SILENCE_TIMEOUT_S).value() == b"value"

    codes = []
    noting = {"error_cb": lambda error: codes.append(error.code())}
    refused = Producer(librdkafka_settings(site, mechanism, "wrong") | noting)
    wait_for(lambda: refused.poll(0) >= 0 and KafkaError._AUTHENTICATION in codes, True)


@each_mechanism
def test_franz_go(site, topic, mechanism):
    site.cluster.create(topic, 1)
    right, wrong = PASSWORD, "wrong"
    if mechanism == BEARER:
        right, wrong = site.issuer.token(USER), site.issuer.token(USER, exp=1)
    records = [Record(0, None, b"value")]
    with closing(Driver(FRANZ_GO, site.address)) as franz:
        franz.produce_as(mechanism, USER, right, topic, records)
        with pytest.raises(ClientError, match=r"SASL_AUTHENTICATION_FAILED|oauth"):
            franz.produce_as(mechanism, USER, wrong, topic, records)
    site.cluster.await_end_offsets(topic, [1])


@each_mechanism
def test_our_commands(site, topic, mechanism):
    site.cluster.create(topic, 1)
    login = site.properties(mechanism)
    assert site.corelane(login, "produce", topic, stdin="line\n").returncode == 0
    assert site.corelane(login, "consume", topic, "--from", "start", "--exit").stdout == "line\n"
    refused = site.corelane(site.properties(mechanism, password="hush"), "topic", "list")
    assert refused.returncode == 1
    assert "hush" not in refused.stderr


@pytest.mark.parametrize("mechanism", [PLAIN, SCRAM_256], ids=str.lower)
def test_an_old_client_sends_bare_tokens(site, topic, mechanism):
    site.cluster.create(topic, 1)
    login = {"sasl_plain_username": USER, "sasl_plain_password": PASSWORD}
    protocol = {"security_protocol": "SASL_PLAINTEXT", "sasl_mechanism": mechanism}
    old = {"api_version": (0, 11), "enable_idempotence": False}
    with (
        mock.patch("kafka.net.connection.SaslBytesRequest", wraps=SaslBytesRequest) as bare,
        closing(
            KafkaProducer(bootstrap_servers=site.address, **old, **protocol, **login)
        ) as client,
    ):
        assert client.send(topic, b"value").get(SILENCE_TIMEOUT_S).offset == 0
    assert bare.called


def test_the_distributions_older_librdkafka(site):
    if isinstance(site.cluster.broker, Kafka):
        pytest.skip("Kafka refuses the doubled nonce of librdkafka before 2.6.1")
    options = [f"-X{name}={value}" for name, value in librdkafka_settings(site, SCRAM_256).items()]
    assert " 1 brokers:" in subprocess.check_output(["kcat", "-L", *options], text=True)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_tokens_of_every_algorithm_are_verified(site, algorithm):
    def error_codes(token):
        host, port = site.address.split(":")
        with closing(Connection((host, int(port)), "test")) as connection:
            connection.receive(connection.send("SaslHandshake", 1, {"Mechanism": BEARER}))
            for message in (f"n,,\x01auth=Bearer {token}\x01\x01", "\x01"):
                sent = connection.send("SaslAuthenticate", 1, {"AuthBytes": message.encode()})
                reply = connection.receive(sent)
                yield reply["ErrorCode"]
                if not reply["AuthBytes"]:
                    return

    own, other = (site.issuer.token(user, algorithm).rpartition(".") for user in (USER, "root"))
    assert list(error_codes("".join(own))) == [0]
    assert list(error_codes(f"{other[0]}.{own[2]}")) == [0, LOGIN_FAILED]


def test_the_api_takes_a_token(site):
    if isinstance(site.cluster.broker, Kafka):
        pytest.skip("Kafka has no HTTP API")

    def status(authorization):
        with closing(HTTPConnection(site.cluster.broker.settings["http.listener"])) as connection:
            connection.request("GET", "/api/v1/topics", headers={"Authorization": authorization})
            return connection.getresponse().status

    token = site.issuer.token(USER)
    assert status(f"Bearer {token}") == 200
    assert status("Basic " + b64encode(f":{token}".encode()).decode()) == 200
    forged = site.issuer.token("root").rpartition(".")[0] + "." + token.rpartition(".")[2]
    for bad in (forged, site.issuer.token(USER, exp=1), site.issuer.token(USER, aud="x"), "x"):
        assert status(f"Bearer {bad}") == 401


def test_kafka_configs_and_our_command_manage_the_same_users(site):
    created = site.corelane(site.properties(PLAIN), "user", "create", "b=b", stdin="pässword\n")
    assert created.returncode == 0, created.stderr
    described = f"{SCRAM_256}=iterations=4096"
    wait_for(lambda: described in site.configure_user("b=b", "--describe"), True)
    wait_for(lambda: site.knows(SCRAM_512, "b=b", "pässword"), True)

    site.configure_user("b=b", "--alter", "--delete-config", SCRAM_512)
    added = f"{SCRAM_256}=[iterations=8192,password=new]"
    site.configure_user("b=b", "--alter", "--add-config", added)
    wait_for(lambda: site.knows(SCRAM_256, "b=b", "new"), True)
    assert not site.knows(SCRAM_256, "b=b", "pässword")
    assert not site.knows(SCRAM_512, "b=b", "pässword")
    listed = site.corelane(site.properties(PLAIN), "user", "list").stdout
    assert ["b=b", "8192", "-"] in [line.split() for line in listed.splitlines()]
