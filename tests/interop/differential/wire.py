"""Kafka's messages as dictionaries, encoded by the specifications in Kafka's own jar.

Fields have the names that the specifications give them. Nothing here comes from Corelane's codec.
"""

import functools
import io
import json
import re
import socket
import struct
import uuid
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from harness import kafka

Message = dict[str, Any]

CLOSED: Message = {"Closed": True}
NO_ID = uuid.UUID(int=0)
PATIENCE_S = 30

NUMBERS = {"bool": ">?", "int8": ">b", "int16": ">h", "uint16": ">H", "int32": ">i", "int64": ">q"}
NUMBERS["float64"] = ">d"
EMPTY = {"string": "", "bytes": b"", "records": b"", "uuid": NO_ID}


@functools.cache
def specifications() -> Mapping[str, Message]:
    with zipfile.ZipFile(next(kafka.jars().glob("kafka-clients-*.jar"))) as jar:
        names = (name for name in jar.namelist() if re.fullmatch(r"common/message/.*json", name))
        texts = (re.sub(r"(?m)^\s*//.*", "", jar.read(name).decode()) for name in names)
        return {each["name"]: each for each in map(json.loads, texts)}


def api_names() -> Mapping[int, str]:
    requests = (each for each in specifications().values() if each["type"] == "request")
    return {each["apiKey"]: each["name"].removesuffix("Request") for each in requests}


@functools.cache
def _is_within(versions: str, version: int) -> bool:
    if versions == "none":
        return False
    first, _, last = versions.replace("+", "-32767").partition("-")
    return int(first) <= version <= int(last or first)


def varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def _read_varint(source: io.BytesIO) -> int:
    (byte,) = source.read(1)
    return byte if byte < 128 else byte & 127 | _read_varint(source) << 7


def _read_number(source: io.BytesIO, layout: str) -> int:
    number: int = struct.unpack(layout, source.read(struct.calcsize(layout)))[0]
    return number


class Codec:
    """One version of one message. The fields that the version lacks are left out."""

    def __init__(self, name: str, version: int) -> None:
        self._top = specifications()[name]
        self._version = version
        self._structs = {each["name"]: each for each in self._top.get("commonStructs", [])}
        self.is_flexible = _is_within(self._top["flexibleVersions"], version)

    def encode(self, message: Message) -> bytes:
        return self._encode_struct(self._top, message)

    def decode(self, body: bytes) -> Message:
        source = io.BytesIO(body)
        message = self._decode_struct(self._top, source)
        if source.read():
            raise ValueError(f"{self._top['name']} v{self._version} has spare bytes")
        return message

    def _declared(self, parent: Message) -> list[Message]:
        holder = parent if "fields" in parent else self._structs[parent["type"]]
        fields: list[Message] = holder["fields"]
        return fields

    def _fields(self, parent: Message) -> list[Message]:
        declared = self._declared(parent)
        return [field for field in declared if _is_within(field["versions"], self._version)]

    def _is_nullable(self, field: Message) -> bool:
        return _is_within(field.get("nullableVersions", "none"), self._version)

    def _default(self, field: Message) -> Any:
        kind, default = field["type"], str(field.get("default", ""))
        if default == "null":
            return None
        if kind.startswith("[]"):
            return []
        if kind == "bool":
            return default.lower() == "true"
        if kind in NUMBERS:
            return int(default or "0", 0)
        if kind in EMPTY:
            return default or EMPTY[kind]
        return {each["name"]: self._default(each) for each in self._fields(field)}

    def _encode_struct(self, parent: Message, message: Message) -> bytes:
        if unknown := message.keys() - {field["name"] for field in self._declared(parent)}:
            raise ValueError(f"{parent['name']} has no field {unknown}")
        placed, tagged = [], []
        for field in self._fields(parent):
            name = field["name"]
            if "tag" not in field:
                placed.append(self._encode(field, message.get(name, self._default(field))))
            elif name in message:
                value = self._encode(field, message[name])
                tagged.append(varint(field["tag"]) + varint(len(value)) + value)
        return b"".join([*placed, varint(len(tagged)), *tagged] if self.is_flexible else placed)

    def _encode(self, field: Message, value: Any) -> bytes:
        kind = field["type"]
        if kind in NUMBERS:
            return struct.pack(NUMBERS[kind], value)
        if kind == "uuid":
            return bytes(value.bytes)
        if kind not in EMPTY and not kind.startswith("[]"):
            if value is None:
                return b"\xff"
            return b"\x01" * self._is_nullable(field) + self._encode_struct(field, value)
        if value is None:
            return self._length(kind, -1 if self._is_nullable(field) else 0)
        if kind.startswith("[]"):
            items = (self._encode(_element(field), item) for item in value)
            return self._length(kind, len(value)) + b"".join(items)
        content: bytes = value.encode() if kind == "string" else value
        return self._length(kind, len(content)) + content

    def _length(self, kind: str, length: int) -> bytes:
        if self.is_flexible:
            return varint(length + 1)
        return struct.pack(">h" if kind == "string" else ">i", length)

    def _decode_struct(self, parent: Message, source: io.BytesIO) -> Message:
        fields = self._fields(parent)
        message = {
            field["name"]: self._default(field) if "tag" in field else self._decode(field, source)
            for field in fields
        }
        for _ in range(_read_varint(source) if self.is_flexible else 0):
            tag, _length = _read_varint(source), _read_varint(source)
            (field,) = (field for field in fields if field.get("tag") == tag)
            message[field["name"]] = self._decode(field, source)
        return message

    def _decode(self, field: Message, source: io.BytesIO) -> Any:
        kind = field["type"]
        if kind in NUMBERS:
            return _read_number(source, NUMBERS[kind])
        if kind == "uuid":
            return uuid.UUID(bytes=source.read(16))
        if kind not in EMPTY and not kind.startswith("[]"):
            is_null = self._is_nullable(field) and _read_number(source, ">b") < 0
            return None if is_null else self._decode_struct(field, source)
        if self.is_flexible:
            length = _read_varint(source) - 1
        else:
            length = _read_number(source, ">h" if kind == "string" else ">i")
        if length < 0:
            if not self._is_nullable(field):
                raise ValueError(f"{self._top['name']} v{self._version}: {field['name']} is null")
            return None
        if kind.startswith("[]"):
            return [self._decode(_element(field), source) for _ in range(length)]
        return source.read(length).decode() if kind == "string" else source.read(length)


def _element(array: Message) -> Message:
    return {**array, "type": array["type"][2:], "nullableVersions": "none"}


@dataclass(frozen=True)
class Sent:
    connection: "Connection"
    api: str
    version: int
    # As a broker reads it: with defaults, and without the fields that the version lacks.
    request: Message


class Connection:
    """Has at most one request in flight, and connects again after the broker has closed it."""

    def __init__(self, address: tuple[str, int], client_id: str) -> None:
        self._address = address
        self._client_id = client_id.encode()
        self._socket: socket.socket | None = None
        self._correlation_id = 0

    def send(self, api: str, version: int, request: Message) -> Sent:
        codec = Codec(f"{api}Request", version)
        body = codec.encode(request)
        self._correlation_id += 1
        key = specifications()[f"{api}Request"]["apiKey"]
        header = struct.pack(">hhih", key, version, self._correlation_id, len(self._client_id))
        frame = header + self._client_id + b"\0" * codec.is_flexible + body
        if self._socket is None:
            self._socket = socket.create_connection(self._address, timeout=PATIENCE_S)
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        self._socket.sendall(len(frame).to_bytes(4) + frame)
        return Sent(self, api, version, codec.decode(body))

    def receive(self, sent: Sent) -> Message:
        frame = self._read(int.from_bytes(self._read(4)))
        if not frame:
            self.close()
            return CLOSED
        codec = Codec(f"{sent.api}Response", sent.version)
        has_tags = codec.is_flexible and sent.api != "ApiVersions"
        header = self._correlation_id.to_bytes(4) + b"\0" * has_tags
        if not frame.startswith(header):
            raise ValueError(f"the reply to {sent.api} v{sent.version} has a wrong header")
        return codec.decode(frame[len(header) :])

    def close(self) -> None:
        if self._socket is not None:
            self._socket.close()
            self._socket = None

    def _read(self, length: int) -> bytes:
        assert self._socket is not None
        content = b""
        # A broker that closes with a request unread resets the connection.
        with suppress(ConnectionResetError):
            while len(content) < length and (more := self._socket.recv(length - len(content))):
                content += more
        return content
