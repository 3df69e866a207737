"""Clients connect by TLS, with and without certificates, and real tools make the stores."""

import socket
import ssl
import subprocess
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import pytest

from harness.brokers import BROKERS, HOST, Corelane, Kafka, free_ports
from harness.clients import CONFLUENT, FRANZ_GO, JAVA, Driver
from harness.cluster import Cluster, wait_for
from harness.contract import ClientError, Record
from harness.security import AUTHORIZER, Access, Authority, openssl

PASSWORD = "changeit"
SUBJECT = "/DC=org/O=Zoë, Inc./OU=a\\+b/CN=ann+UID=7/emailAddress=a@b"
# Java's spelling of it, as a properties file escapes that.
USER = r"1.2.840.113549.1.9.1=#1603614062,CN=ann+UID=7,OU=a\\+b,O=Zo\u00eb\\, Inc.,DC=org"
TOPIC_AUTHORIZATION_FAILED = 29

pytestmark = pytest.mark.one_node(reason="it starts a node with listeners of its own")


@dataclass
class Site:
    cluster: Cluster
    authority: Authority
    # By the listener's name.
    addresses: dict[str, str]


@pytest.fixture(scope="module")
def site(request, tmp_path_factory):
    kind = BROKERS[request.config.getoption("broker")]
    broker = kind(tmp_path_factory.mktemp(kind.name))
    authority = Authority(broker.directory / "certificates")
    ports = zip(("SSL", "MUTUAL", "CONTROLLER"), free_ports(3, broker.port), strict=True)
    addresses = {name: f"{HOST}:{port}" for name, port in ports}
    addresses["PLAINTEXT"] = broker.address
    own = authority.issue("broker", key_type=["rsa:2048"])
    broker.settings = Access(authority.certificate, own).stores | {
        "listeners": ",".join(f"{name}://{address}" for name, address in addresses.items()),
        "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SSL:SSL,"
        "MUTUAL:SSL",
        "inter.broker.listener.name": "PLAINTEXT",
        "controller.listener.names": "CONTROLLER",
        "controller.quorum.voters": f"1@{addresses['CONTROLLER']}",
        "listener.name.mutual.ssl.client.auth": "required",
        "listener.name.mutual.ssl.enabled.protocols": "TLSv1.2",
        "authorizer.class.name": AUTHORIZER,
        "super.users": f"User:ANONYMOUS;User:{USER if kind is Kafka else unescaped(USER)}",
    }
    with broker, closing(Cluster(broker)) as cluster:
        yield Site(cluster, authority, addresses)


def unescaped(text):
    return text.encode().decode("unicode_escape")


@pytest.mark.parametrize("listener", ["SSL", "MUTUAL"], ids=str.lower)
@pytest.mark.parametrize("client", [JAVA, CONFLUENT, FRANZ_GO], ids=str)
def test_a_client_writes_and_reads(site, client, listener, topic):
    identity = site.authority.issue("ann", SUBJECT) if listener == "MUTUAL" else None
    values = [bytes([size % 251]) * size for size in (1, 16_384, 300_000, 5, 700_000)]
    site.cluster.create(topic)
    access = Access(site.authority.certificate, identity)
    with closing(Driver(client, site.addresses[listener], access)) as driver:
        driver.produce(topic, [Record(0, None, value) for value in values])
        assert [record.value for record in driver.consume(topic, 1, len(values))] == values


def test_another_subject_is_another_user(site, topic):
    access = Access(site.authority.certificate, site.authority.issue("bob", "/CN=ann"))
    with closing(Driver(FRANZ_GO, site.addresses["MUTUAL"], access)) as driver:
        with pytest.raises(ClientError) as refusal:
            driver.create(topic, 1, 1, {})
        assert refusal.value.code == TOPIC_AUTHORIZATION_FAILED


def test_kafka_configs_renews_a_certificate(site):
    renewed = site.authority.issue("renewed", "/CN=broker", ["rsa:2048"])
    setting = f"listener.name.ssl.ssl.keystore.location={renewed}"

    def configure(*arguments):
        server = ("--bootstrap-server", site.cluster.bootstrap)
        entity = ("--entity-type", "brokers", "--entity-name", "1")
        tool = "org.apache.kafka.tools.ConfigCommand"
        status, output = site.cluster[JAVA].tool(tool, *server, *entity, *arguments)
        assert status == 0, output
        return output

    configure("--alter", "--add-config", setting)
    expected = ssl.PEM_cert_to_DER_cert(renewed.with_suffix(".crt").read_text())
    wait_for(lambda: shown(site.addresses["SSL"], Access(site.authority.certificate)), expected)
    wait_for(lambda: setting in configure("--describe"), True)


def shown(address, access):
    host, port = address.split(":")
    with socket.create_connection((host, int(port))) as plain, access.secure(plain) as secured:
        return secured.getpeercert(binary_form=True)


def keytool(store: Path, *arguments, password=PASSWORD):
    kind = "JKS" if store.suffix == ".jks" else "PKCS12"
    options = ("-keystore", store, "-storetype", kind, "-storepass", password, "-noprompt")
    command = ["keytool", "-J-XX:TieredStopAtLevel=1", *arguments, *options]
    subprocess.run(command, check=True, capture_output=True, stdin=subprocess.DEVNULL)


def key_stores(authority):
    """Yields the settings for each, and a file that trusts it."""
    folder, trusted = authority.directory, authority.certificate
    issuer = Authority(folder, "issuer")
    ca = ("-CA", trusted, "-CAkey", authority.key)
    openssl("x509", "-in", issuer.certificate, *ca, "-clrext", "-out", issuer.certificate,
            "-extfile", write(folder / "extensions", "basicConstraints=CA:TRUE"))  # fmt: skip
    own = issuer.issue("own", key_type=["rsa:2048"])
    key, chain = own.with_suffix(".key"), own.with_suffix(".crt").read_text()
    chain += issuer.certificate.read_text()
    secret = ("-passout", f"pass:{PASSWORD}")

    for index, options in enumerate([(), ("-legacy",), ("-certpbe", "NONE", "-nomac")]):
        store = folder / f"openssl-{index}.p12"
        issuers = ("-certfile", issuer.certificate)
        openssl("pkcs12", "-export", "-in", own, *issuers, "-out", store, *secret, *options)
        yield {"ssl.keystore.location": store, "ssl.keystore.password": PASSWORD}, trusted

    converted = folder / "converted.key"
    for conversion in [
        ("pkcs8", "-topk8", *secret),
        ("pkcs8", "-topk8", "-v1", "PBE-SHA1-3DES", *secret),
        ("pkcs8", "-topk8", "-v2", "des3", "-v2prf", "hmacWithSHA1", *secret),
        ("rsa", "-traditional"),
    ]:
        openssl(*conversion, "-in", key, "-out", converted)
        inline = {
            "ssl.keystore.key": converted.read_text(),
            "ssl.keystore.certificate.chain": chain,
        }
        inline = {name: text.replace("\n", " ") for name, text in inline.items()}
        yield inline | {"ssl.key.password": PASSWORD}, trusted

    for name, algorithm in [("ec.jks", "EC"), ("ec.p12", "EC"), ("ed.jks", "Ed25519")]:
        store, exported = folder / name, folder / f"{name}.crt"
        key_password = "its-own" if name == "ec.jks" else PASSWORD
        names = ("-dname", "CN=own", "-ext", f"SAN=IP:{HOST}", "-keypass", key_password)
        keytool(store, "-genkeypair", "-keyalg", algorithm, *names)
        keytool(store, "-exportcert", "-rfc", "-file", exported)
        passwords = {"ssl.keystore.password": PASSWORD, "ssl.key.password": key_password}
        yield {"ssl.keystore.location": store} | passwords, exported

    # OpenSSL's self-signed certificate calls itself an authority.
    alone = folder / "alone.pem"
    names = ("-subj", "/CN=alone", "-addext", f"subjectAltName=IP:{HOST}")
    openssl("req", "-x509", "-noenc", "-newkey", "ed25519", *names, "-keyout", alone, "-out", alone)
    yield {"ssl.keystore.location": alone}, alone


def trust_stores(authority):
    folder, trusted = authority.directory, authority.certificate
    for name in ("trust.jks", "trust.p12"):
        keytool(folder / name, "-importcert", "-file", trusted)
        yield {"ssl.truststore.location": folder / name, "ssl.truststore.password": PASSWORD}
    yield {"ssl.truststore.location": folder / "trust.jks"}
    store = folder / "openssl.p12"
    openssl("pkcs12", "-export", "-nokeys", "-in", trusted, "-out", store, "-passout", "pass:")
    yield {"ssl.truststore.location": store}
    yield {"ssl.truststore.certificates": trusted.read_text().replace("\n", "")}


def write(file, text):
    file.write_text(text)
    return file


def list_topics(address, settings, file):
    lines = (f"{name}={value}\n" for name, value in settings.items())
    config = write(file, "".join(["security.protocol=SSL\n", *lines]))
    command = ["topic", "list", "--bootstrap-server", address, "--command-config", config]
    return subprocess.run(
        [Corelane.binary(), *command], capture_output=True, text=True, check=False
    )


def test_stores_are_read_as_keytool_and_openssl_write_them(request, tmp_path):
    """Each key store serves a listener, and is also what a command shows to that listener."""
    if request.config.getoption("broker") != Corelane.name:
        pytest.skip("Kafka reads fewer formats")
    authority, broker = Authority(tmp_path / "certificates"), Corelane(tmp_path)
    listeners, visits = {"PLAINTEXT": broker.address}, []
    stores = list(key_stores(authority))
    ports = free_ports(len(stores), broker.port)
    for index, (own, trusted) in enumerate(stores):
        settings = own | {"ssl.truststore.location": trusted}
        listeners[f"L{index}"] = f"{HOST}:{ports[index]}"
        visits.append((listeners[f"L{index}"], settings))
        broker.settings |= {f"listener.name.l{index}.{name}": it for name, it in settings.items()}
    first, own = visits[0]
    own = {name: value for name, value in own.items() if "keystore" in name}
    visits += [(first, own | trust) for trust in trust_stores(authority)]
    broker.settings |= {
        "listeners": ",".join(f"{name}://{address}" for name, address in listeners.items()),
        "listener.security.protocol.map": ",".join(f"{name}:SSL" for name in list(listeners)[1:]),
        "ssl.client.auth": "required",
    }
    with broker:
        for address, settings in visits:
            result = list_topics(address, settings, tmp_path / "client")
            assert result.returncode == 0, (settings, result.stderr)
            if name := next((name for name in settings if name.endswith("store.password")), None):
                result = list_topics(address, settings | {name: "wrong"}, tmp_path / "client")
                assert "cannot use the" in result.stderr, settings
