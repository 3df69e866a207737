"""Certificates, what a client needs to get into a secured broker, and the settings of one."""

import json
import socket
import ssl
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

CURVE = ("ec", "-pkeyopt", "ec_paramgen_curve:P-256")
AUTHORIZER = "org.apache.kafka.metadata.authorizer.StandardAuthorizer"
MODULES = "org.apache.kafka.common.security"
SCRAM = "SCRAM-SHA-512"


def openssl(*arguments: str | Path) -> None:
    subprocess.run(["openssl", *arguments], check=True, capture_output=True)


class Authority:
    """Keeps its files in `directory`. Its certificates are good for loopback."""

    def __init__(self, directory: Path, name: str = "authority") -> None:
        directory.mkdir(parents=True, exist_ok=True)
        self.directory = directory
        self.certificate, self.key = directory / f"{name}.crt", directory / f"{name}.key"
        files: list[str | Path] = ["-keyout", self.key, "-out", self.certificate]
        openssl("req", "-x509", "-noenc", "-newkey", *CURVE, "-subj", f"/CN={name}", *files)

    def issue(self, name: str, subject: str = "", key_type: Sequence[str] = CURVE) -> Path:
        """Returns `name.pem`, which holds both `name.key` and `name.crt`."""
        key, certificate, both = (self.directory / f"{name}.{end}" for end in ("key", "crt", "pem"))
        request = ["req", "-x509", "-noenc", "-newkey", *key_type, "-utf8"]
        request += ["-subj", subject or f"/CN={name}", "-addext", "basicConstraints=CA:FALSE"]
        request += ["-addext", "subjectAltName=IP:127.0.0.1,DNS:localhost"]
        files = ["-keyout", key, "-out", certificate, "-CA", self.certificate, "-CAkey", self.key]
        openssl(*request, *map(str, files))
        both.write_text(key.read_text() + certificate.read_text())
        return both


@dataclass(frozen=True)
class Access:
    """TLS if it trusts a certificate, and SASL if it has a mechanism. The files are PEM."""

    trusted: Path | None = None
    identity: Path | None = None
    mechanism: str = ""
    user: str = ""
    password: str = ""

    @property
    def protocol(self) -> str:
        return ("SASL_" if self.mechanism else "") + ("SSL" if self.trusted else "PLAINTEXT")

    @property
    def stores(self) -> dict[str, str]:
        """Under the names that brokers and Java's clients share."""
        settings: dict[str, str] = {}
        for kind, file in (("truststore", self.trusted), ("keystore", self.identity)):
            if file:
                settings |= {f"ssl.{kind}.type": "PEM", f"ssl.{kind}.location": str(file)}
        return settings

    @property
    def jaas(self) -> str:
        module = "plain.Plain" if self.mechanism == "PLAIN" else "scram.Scram"
        options = f'username="{self.user}" password="{self.password}"'
        return f"{MODULES}.{module}LoginModule required {options};"

    @property
    def java(self) -> dict[str, str]:
        login = {"sasl.mechanism": self.mechanism, "sasl.jaas.config": self.jaas}
        return {"security.protocol": self.protocol} | self.stores | (login if self.user else {})

    @property
    def librdkafka(self) -> dict[str, str]:
        settings = {
            "security.protocol": self.protocol,
            "ssl.ca.location": self.trusted,
            "ssl.certificate.location": self.identity,
            "ssl.key.location": self.identity,
            "sasl.mechanism": self.mechanism,
            "sasl.username": self.user,
            "sasl.password": self.password,
        }
        return {name: str(value) for name, value in settings.items() if value}

    @property
    def environment(self) -> dict[str, str]:
        """For the drivers of Java, confluent-kafka and franz-go, and for `go/cluster`."""
        return {"JAVA_ACCESS": json.dumps(self.java), "ACCESS": json.dumps(self.librdkafka)}

    def write(self, file: Path) -> Path:
        """Makes a file for `--command-config`."""
        file.write_text("".join(f"{name}={value}\n" for name, value in self.java.items()))
        return file

    def secure(self, connection: socket.socket) -> socket.socket:
        if not self.trusted:
            return connection
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.load_verify_locations(self.trusted)
        if self.identity:
            context.load_cert_chain(self.identity)
        return context.wrap_socket(connection, server_hostname=connection.getpeername()[0])


OPEN = Access()


class Stronghold:
    """Corelane with everything switched on, for `Nodes`. `user` has no right until it gets ACLs."""

    def __init__(self, directory: Path) -> None:
        authority = Authority(directory)
        node = Access(authority.certificate, authority.issue("node"), SCRAM, "node", "of-node")
        self.administrator = Access(authority.certificate, None, SCRAM, "admin", "of-admin")
        self.user = Access(authority.certificate, None, SCRAM, "user", "of-user")
        self.settings = node.stores | {
            "listener.security.protocol.map": "PLAINTEXT:SASL_SSL,PEERS:SASL_SSL,"
            "CONTROLLER:SASL_SSL",
            "sasl.enabled.mechanisms": SCRAM,
            "sasl.mechanism.inter.broker.protocol": SCRAM,
            "sasl.mechanism.controller.protocol": SCRAM,
            "sasl.scram.users": 'admin="of-admin" user="of-user"',
            "connections.max.reauth.ms": "10000",
            "authorizer.class.name": AUTHORIZER,
            "super.users": "User:node;User:admin",
        }
        for prefix in ("listener.name.peers", "listener.name.controller"):
            self.settings |= {
                f"{prefix}.ssl.client.auth": "required",
                f"{prefix}.sasl.scram.users": 'node="of-node"',
                f"{prefix}.{SCRAM.lower()}.sasl.jaas.config": node.jaas,
            }
