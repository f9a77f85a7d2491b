"""HTTP requests and commands, which the host carries out for a policy."""

from __future__ import annotations

import base64
import json
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from datetime import timedelta
from typing import Any, Literal
from urllib.parse import quote

from . import wire
from .objects import Key, Object

TIMEOUT = timedelta(seconds=30)


@dataclass(frozen=True)
class Peer:
    """Whom a request goes to. The manifest's `calls` must grant it."""

    _document: dict[str, Any]

    @staticmethod
    def pod(pod: Object, port: int) -> Peer:
        """A Pod that this call read. The call is cancelled if the Pod goes."""
        return Peer({"pod": {"key": wire.write_key(Key.of(pod)), "port": port}})

    @staticmethod
    def service(key: Key | str, port: int) -> Peer:
        return Peer({"service": {"key": wire.write_key(key), "port": port}})

    @staticmethod
    def origin(origin: str) -> Peer:
        """Such as `https://dns.example.org`."""
        return Peer({"origin": origin})


@dataclass(frozen=True, kw_only=True)
class Tls:
    """In PEM. Without `ca`, the system's roots are trusted. `identity` is a client certificate and then its key."""

    ca: str | None = field(default=None, repr=False)
    identity: str | None = field(default=None, repr=False)
    server_name: str | None = None


@dataclass(frozen=True, repr=False)
class Request:
    """An HTTP request. `json` stands in for `body`, and sets the content type. `bearer` is a token."""

    method: str
    peer: Peer
    path: str
    _: KW_ONLY
    headers: Mapping[str, str] | Sequence[tuple[str, str]] = ()
    body: str | bytes = b""
    json: object = None
    bearer: str | None = None
    tls: Tls | None = None
    timeout: timedelta = TIMEOUT

    def __post_init__(self) -> None:
        if self.body and self.json is not None:
            raise ValueError("a request has `body` or `json`, and not both")

    @staticmethod
    def escape(text: str) -> str:
        """Percent-encodes text for one segment of a path, or for a name or value in a query."""
        return quote(text, safe="") if text.strip(".") else "%2E" * len(text)

    def __repr__(self) -> str:
        # The rest can hold credentials.
        return f"<Request {self.method} {self.path.partition('?')[0]} to {self.peer._document}>"


def write_request(request: Request) -> dict[str, Any]:
    headers = list(request.headers.items() if isinstance(request.headers, Mapping) else request.headers)
    body = request.body
    if request.bearer is not None:
        headers.append(("authorization", f"Bearer {request.bearer.strip()}"))
    if request.json is not None:
        body = wire.dumps(request.json)
        if all(name.lower() != "content-type" for name, _ in headers):
            headers.append(("content-type", "application/json"))
    document = {
        "peer": request.peer._document,
        "method": request.method,
        "path": request.path,
        "headers": headers,
        "body": write_body(body),
        "timeoutMs": wire.milliseconds(request.timeout),
    }
    if request.tls is not None:
        document["tls"] = request.tls
    return document


def write_body(body: str | bytes) -> object:
    return body if isinstance(body, str) else {"base64": base64.b64encode(body).decode()}


def read_body(body: Any) -> bytes:
    return base64.b64decode(body["base64"]) if isinstance(body, dict) else (body or "").encode()


@dataclass(frozen=True)
class Response:
    """The peer answered, with any status."""

    status: int
    body: bytes = field(default=b"", repr=False)
    headers: Sequence[tuple[str, str]] = field(default=(), repr=False)

    @property
    def is_success(self) -> bool:
        return self.status // 100 == 2

    @property
    def text(self) -> str:
        """The body, with anything that is not UTF-8 replaced."""
        return self.body.decode(errors="replace")

    def json(self) -> Any:
        return json.loads(self.body)

    def header(self, name: str) -> str | None:
        """The first header of this name, in any case."""
        return next((value for found, value in self.headers if found.lower() == name.lower()), None)


@dataclass(frozen=True)
class Output:
    """A command has exited, with any code. `truncated` says that a stream was cut at the host's limit."""

    exit_code: int
    stdout: bytes = field(default=b"", repr=False)
    stderr: bytes = field(default=b"", repr=False)
    truncated: bool = False


@dataclass(frozen=True)
class Failed:
    """No answer or exit code came. The peer may have acted all the same."""

    cause: str


Progress = Literal["unsent", "pending"] | Response | Output | Failed
"""How far a call or a command has come. A result stays until its id is used again or forgotten."""


def read_progress(progress: Any) -> Progress:
    if progress in ("unsent", "pending"):
        return "unsent" if progress == "unsent" else "pending"
    if "exited" in progress:
        output = progress["exited"]
        streams = read_body(output.get("stdout")), read_body(output.get("stderr"))
        return Output(output["exitCode"], *streams, output.get("truncated", False))
    return read_answer(progress)


def read_answer(progress: dict[str, Any]) -> Response | Failed:
    if "failed" in progress:
        return Failed(progress["failed"])
    answer = progress["answered"]
    headers = tuple((name, value) for name, value in answer.get("headers", []))
    return Response(answer["status"], read_body(answer.get("body")), headers)


@dataclass(frozen=True)
class Polled:
    """How the last request of a poll ended."""

    last: Response | Failed
    age: timedelta = timedelta()
    """Since that request ended."""
    unchanged_for: timedelta = timedelta()
    """Since the first of the requests in a row that ended alike."""
    failing_for: timedelta = timedelta()
    """Since the first of the requests in a row that got no 2xx."""

    @property
    def success(self) -> Response | None:
        """The answer, if its status is 2xx."""
        return self.last if isinstance(self.last, Response) and self.last.is_success else None
