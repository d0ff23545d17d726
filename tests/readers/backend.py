"""A strict stand-in for Pyroscope and for an OTLP receiver, on loopback.

usage: backend.py ANSWERS [CERTIFICATE KEY]

It prints its port, and then a line of JSON for each request. ANSWERS is a file whose lines say how
to answer the next requests; after those it answers as the file ANSWERS.all says, or accepts. A
request that breaks a rule of the real server is printed with an `error`. Profiles are decoded by
OpenTelemetry's classes and by Go's pprof.

The rules and the messages are those of Pyroscope 2.2, in its `pkg/validation/validate.go`.
"""

import gzip
import json
import os
import re
import ssl
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from google.protobuf.empty_pb2 import Empty
from google.protobuf.unknown_fields import UnknownFieldSet
from opentelemetry.proto.collector.profiles.v1development.profiles_service_pb2 import (
    ExportProfilesServiceRequest,
    ExportProfilesServiceResponse,
)

import otlp

MAX_BYTES = 2 << 20
MAX_SAMPLES = 16_000
MAX_DEPTH = 1000
FLUSH_SECONDS = 0.5
NAME = r"[a-zA-Z_][a-zA-Z0-9_]{0,1023}"


def fields(message: bytes, count: int) -> list[list[bytes]]:
    """The values of the fields 1 to `count`, which must be all that there are."""
    values: list[list[bytes]] = [[] for _ in range(count)]
    unknown = UnknownFieldSet(Empty.FromString(message))
    for field in (unknown[index] for index in range(len(unknown))):
        assert field.wire_type == 2, "every field has a length"
        values[field.field_number - 1].append(field.data)
    return values


def read_pprof(profile: bytes, kind: str) -> dict[str, Any]:
    assert len(gzip.decompress(profile)) <= MAX_BYTES, "larger than the rate limiter's burst"
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(profile)
        command = ["go", "tool", "pprof", "-symbolize=none", "-raw", file.name]
        text = subprocess.check_output(command, text=True, env={**os.environ, "TZ": "UTC"})
    head, samples, locations = re.split(r"^(?:Samples:|Locations)\n", text, flags=re.MULTILINE)
    assert not re.search(r"0xffff\w{12}", locations), "an address of the kernel"
    types, *rows = samples.splitlines()
    unit = "bytes" if kind in {"resident", "syscalls_sys_enter_write"} else "nanoseconds"
    assert types == f"samples/count {kind}/{unit}[dflt]", types
    assert f"PeriodType: {kind} {unit}" in head
    tags = {name for row in rows for name in re.findall(r"(?:^ +|\] )(\S+):\[", row)}
    assert all(re.fullmatch(NAME, name) for name in tags), tags
    assert not tags & {"pid", "tid", "thread"}, "a label on a sample makes a series"
    rows = [row for row in rows if ":[" not in row]
    assert len(rows) <= MAX_SAMPLES, "too many samples"
    names = dict(re.findall(r"^ *(\d+): 0x\w+ (?:M=\d+ )?(\S+)", locations, flags=re.MULTILINE))
    stacks: Counter[str] = Counter()
    for row in rows:
        sample = re.fullmatch(r" *(\d+) +(\d+): ([\d ]+)", row)
        assert sample, row
        assert len(sample[3].split()) <= MAX_DEPTH, "the leaves would be cut"
        amount = int(sample[2 if unit == "bytes" else 1])
        stacks[";".join(names[id] for id in reversed(sample[3].split()))] += amount
    start = re.findall(r"^Time: (.*) \+0000", head, flags=re.MULTILINE)[0]
    return {"stacks": stacks, "start": start[:23], "tags": sorted(tags)}


def outside_the_window(start: str) -> str | None:
    now = datetime.now(UTC)
    first, last = (f"{now + timedelta(minutes=it):%F %T}" for it in (-60, 10))
    if first < start < last:
        return None
    return (
        f"profile with labels '{{}}' is outside of ingestion window (profile timestamp: {start} "
        f"+0000 UTC, the ingestion window starts at {first} +0000 UTC and ends at {last} +0000 UTC)"
    )


def read_otlp(body: bytes) -> dict[str, Any]:
    assert len(body) <= MAX_BYTES, "too large"
    request = ExportProfilesServiceRequest.FromString(body)
    [resource] = request.resource_profiles
    assert len(resource.scope_profiles[0].profiles) == 1, "each is taken or refused on its own"
    keys = {*request.dictionary.string_table, *(it.key for it in resource.resource.attributes)}
    assert not keys & {"process.pid", "thread.id", "thread.name"}, "an attribute makes a series"
    stacks = request.dictionary.stack_table
    assert all(len(it.location_indices) <= MAX_DEPTH for it in stacks), "the leaves would be cut"
    return otlp.read(body)


def read_push(body: bytes, has_stacks: bool) -> dict[str, Any]:
    [[series]] = fields(body, 1)
    pairs, [sample] = fields(series, 2)
    labels = {name.decode(): value.decode() for [name], [value] in (fields(it, 2) for it in pairs)}
    assert len(labels) == len(pairs) <= 30, "duplicate labels, or too many"
    assert all(re.fullmatch(NAME, name) for name in labels)
    assert all(len(value.encode()) <= 2048 for value in labels.values())
    assert labels["service_name"]
    kind = {"process_cpu": "cpu"}.get(labels["__name__"], labels["__name__"])
    [profile], _ = fields(sample, 2)
    return {"labels": labels, **(read_pprof(profile, kind) if has_stacks else {})}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    turn = threading.Lock()
    flushing = 0

    def decode(self, body: bytes, has_stacks: bool) -> dict[str, Any]:
        kind = (self.path, self.headers["Content-Type"], self.headers["Content-Encoding"])
        if kind == ("/push.v1.PusherService/Push", "application/proto", None):
            return read_push(body, has_stacks)
        assert kind == ("/v1development/profiles", "application/x-protobuf", "gzip"), kind
        return read_otlp(gzip.decompress(body))

    def flush(self) -> int:
        """Holds the request as Pyroscope 2 does, and returns how many are held."""
        with Handler.turn:
            Handler.flushing += 1
        time.sleep(FLUSH_SECONDS)
        with Handler.turn:
            Handler.flushing -= 1
            return Handler.flushing + 1

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        with Handler.turn:
            answer = ANSWERS.pop(0) if ANSWERS else ALL.read_text() if ALL.exists() else "200"
        if answer.startswith(("up-to ", "burst ")):
            rule, limit = answer.split()
            answer = "200" if len(body) <= int(limit) else "413" if rule == "up-to" else "throttle"
        line: dict[str, Any] = {"time": time.time(), "token": self.headers["Authorization"]}
        takes = answer in ("200", "any-age", "flush")
        try:
            line |= self.decode(body, has_stacks=answer != "flush") if takes else {}
        except Exception as error:  # noqa: BLE001
            line["error"] = repr(error)
        line["held"] = self.flush() if answer == "flush" else 0
        refusal = answer == "200" and "start" in line and outside_the_window(line["start"])
        answer = "400" if refusal else "200" if takes else answer
        with Handler.turn:
            print(json.dumps(line | {"answer": answer}), flush=True)
        if refusal:
            self.reply(400, json.dumps({"code": "invalid_argument", "message": refusal}).encode())
        else:
            self.act(answer)

    def act(self, answer: str) -> None:
        self.close_connection = answer in ("silence", "hang-up", "garbage")
        if answer == "silence":
            self.rfile.read()
        elif answer == "garbage":
            self.wfile.write(bytes(range(256)))
        elif answer == "page":
            self.reply(200, b"<!doctype html><title>Sign in</title>")
        elif answer == "throttle":
            message = f"push rate limit (4.0 MiB) exceeded while adding {time.time_ns() % 999} KiB"
            self.reply(429, json.dumps({"code": "resource_exhausted", "message": message}).encode())
        elif answer == "partial":
            response = ExportProfilesServiceResponse()
            response.partial_success.rejected_profiles = 1
            self.reply(200, response.SerializeToString())
        elif answer != "hang-up":
            status, _, retry_after = answer.partition(" ")
            echo = "" if status == "200" else f"not for {self.headers['Authorization']}"
            self.reply(int(status), echo.encode(), retry_after)

    def reply(self, status: int, body: bytes, retry_after: str = "") -> None:
        self.send_response_only(status)
        self.send_header("Content-Length", str(len(body)))
        if 300 <= status < 400:
            self.send_header("Location", "/elsewhere")
        if retry_after:
            self.send_header("Retry-After", retry_after)
        self.end_headers()
        self.wfile.write(body)


if __name__ == "__main__":
    ANSWERS = Path(sys.argv[1]).read_text().splitlines()
    ALL = Path(f"{sys.argv[1]}.all")
    ThreadingHTTPServer.request_queue_size = 128
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    if sys.argv[2:]:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(sys.argv[2], sys.argv[3])
        server.socket = context.wrap_socket(server.socket, server_side=True)
    print(server.server_port, flush=True)
    server.serve_forever()
