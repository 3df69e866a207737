"""An OAuth issuer on loopback, with new keys that `openssl` makes and signs with."""

import base64
import json
import subprocess
import threading
import time
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from harness.brokers import HOST

NAME, AUDIENCE, CLIENT_SECRET = "the-issuer", "the-brokers", "secret"
ALGORITHMS = ("RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "EdDSA")
# The name of each algorithm's curve, and the bytes in a coordinate.
CURVES = {"ES256": ("P-256", 32), "ES384": ("P-384", 48)}
LIFETIME_S = 3600


class Issuer:
    """Serves its keys at `keys_url`. At `token_url`, any client id gets a token in its own name."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        keys = [self._make_rsa_key(), self._make_edwards_key(), *map(self._make_curve_key, CURVES)]
        issuer = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                self._answer(HTTPStatus.OK, {"keys": keys})

            def do_POST(self) -> None:
                self.rfile.read(int(self.headers["Content-Length"]))
                pair = base64.b64decode(self.headers["Authorization"].split()[1]).decode()
                client, _, secret = pair.partition(":")
                if secret == CLIENT_SECRET:
                    token = issuer.token(client)
                    self._answer(HTTPStatus.OK, {"access_token": token, "expires_in": LIFETIME_S})
                else:
                    self._answer(HTTPStatus.UNAUTHORIZED, {"error": "invalid_client"})

            def _answer(self, status: HTTPStatus, answer: object) -> None:
                body = json.dumps(answer).encode()
                self.send_response_only(status)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

        self._server = ThreadingHTTPServer((HOST, 0), Handler)
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        self.keys_url = f"http://{HOST}:{self._server.server_port}/keys"
        self.token_url = f"http://{HOST}:{self._server.server_port}/token"

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()

    def token(self, user: str, algorithm: str = "RS256", **changes: object) -> str:
        key, now = "RSA" if algorithm[0] in "RP" else algorithm, int(time.time())
        claims = {"sub": user, "iss": NAME, "aud": AUDIENCE, "iat": now, "exp": now + LIFETIME_S}
        parts = [{"alg": algorithm, "kid": key}, claims | changes]
        signed = ".".join(_encode(json.dumps(part).encode()) for part in parts)
        if algorithm == "EdDSA":
            message = self._directory / "message"
            message.write_text(signed)
            files = ("-inkey", str(self._directory / key), "-in", str(message))
            return f"{signed}.{_encode(_openssl('pkeyutl', '-sign', '-rawin', *files))}"
        options = [f"-sha{algorithm[2:]}", "-sign", str(self._directory / key)]
        if algorithm.startswith("PS"):
            options += ["-sigopt", "rsa_padding_mode:pss", "-sigopt", "rsa_pss_saltlen:digest"]
        signature = _openssl("dgst", *options, stdin=signed.encode())
        if algorithm in CURVES:
            signature = _side_by_side(signature, CURVES[algorithm][1])
        return f"{signed}.{_encode(signature)}"

    def _make_rsa_key(self) -> dict[str, str]:
        path = str(self._directory / "RSA")
        _openssl("genrsa", "-out", path, "2048")
        modulus = _openssl("rsa", "-in", path, "-noout", "-modulus").decode().partition("=")[2]
        return {"kty": "RSA", "kid": "RSA", "n": _encode(bytes.fromhex(modulus)), "e": "AQAB"}

    def _make_edwards_key(self) -> dict[str, str]:
        path = str(self._directory / "EdDSA")
        _openssl("genpkey", "-algorithm", "Ed25519", "-out", path)
        point = _openssl("pkey", "-in", path, "-pubout", "-outform", "DER")[-32:]
        return {"kty": "OKP", "kid": "EdDSA", "crv": "Ed25519", "x": _encode(point)}

    def _make_curve_key(self, algorithm: str) -> dict[str, str]:
        (curve, size), path = CURVES[algorithm], str(self._directory / algorithm)
        _openssl("genpkey", "-algorithm", "EC", "-pkeyopt", f"group:{curve}", "-out", path)
        point = _openssl("pkey", "-in", path, "-pubout", "-outform", "DER")[-2 * size :]
        x, y = _encode(point[:size]), _encode(point[size:])
        return {"kty": "EC", "kid": algorithm, "crv": curve, "x": x, "y": y}


def _side_by_side(sequence: bytes, size: int) -> bytes:
    """The two numbers of a short DER sequence, each in `size` bytes."""
    first_end = 4 + sequence[3]
    numbers = sequence[4:first_end], sequence[first_end + 2 :]
    return b"".join(int.from_bytes(number).to_bytes(size) for number in numbers)


def _encode(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


def _openssl(*arguments: str, stdin: bytes = b"") -> bytes:
    command = ["openssl", *arguments]
    return subprocess.run(command, input=stdin, capture_output=True, check=True).stdout
