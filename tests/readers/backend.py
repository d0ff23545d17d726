"""A strict stand-in for Pyroscope and for an OTLP receiver, on loopback.

usage: backend.py ANSWERS [CERTIFICATE KEY]

It prints its port, and then a line of JSON for each request. ANSWERS is a file whose lines say how
to answer the next requests; after those it accepts. A request that breaks a rule of the real server
is printed with an `error`. Profiles are decoded by OpenTelemetry's classes and by Go's pprof.
"""

import gzip
import json
import os
import re
import ssl
import subprocess
import sys
import tempfile
import time
from collections import Counter
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from google.protobuf.empty_pb2 import Empty
from google.protobuf.unknown_fields import UnknownFieldSet
from opentelemetry.proto.collector.profiles.v1development.profiles_service_pb2 import (
    ExportProfilesServiceResponse,
)

import otlp

MAX_BYTES = 2 << 20
MAX_SAMPLES = 16_000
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
    types, *rows = samples.splitlines()
    assert types == f"samples/count {kind}/nanoseconds[dflt]", types
    assert f"PeriodType: {kind} nanoseconds" in head
    tags = {name for row in rows for name in re.findall(r"(?:^ +|\] )(\S+):\[", row)}
    assert all(re.fullmatch(NAME, name) for name in tags), tags
    assert not tags & {"pid", "tid", "thread"}, "a label on a sample makes a series"
    rows = [row for row in rows if ":[" not in row]
    assert len(rows) <= MAX_SAMPLES, "too many samples"
    names = dict(re.findall(r"^ *(\d+): 0x\w+ (?:M=\d+ )?(\S+)", locations, flags=re.MULTILINE))
    stacks: Counter[str] = Counter()
    for row in rows:
        sample = re.fullmatch(r" *(\d+) +\d+: ([\d ]+)", row)
        assert sample, row
        stacks[";".join(names[id] for id in reversed(sample[2].split()))] += int(sample[1])
    start = re.findall(r"^Time: (.*) \+0000", head, flags=re.MULTILINE)[0]
    age = datetime.now(UTC) - datetime.fromisoformat(start).replace(tzinfo=UTC)
    assert -600 < age.total_seconds() < 3600, "outside the ingestion window"
    return {"stacks": stacks, "start": start[:23], "tags": sorted(tags)}


def read_push(body: bytes) -> dict[str, Any]:
    [[series]] = fields(body, 1)
    pairs, [sample] = fields(series, 2)
    labels = {name.decode(): value.decode() for [name], [value] in (fields(it, 2) for it in pairs)}
    assert len(labels) == len(pairs) <= 30, "duplicate labels, or too many"
    assert all(re.fullmatch(NAME, name) for name in labels)
    assert all(len(value.encode()) <= 2048 for value in labels.values())
    assert labels["service_name"]
    kind = {"process_cpu": "cpu", "off_cpu": "off_cpu"}[labels["__name__"]]
    [profile], _ = fields(sample, 2)
    return {"labels": labels, **read_pprof(profile, kind)}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def decode(self, body: bytes) -> dict[str, Any]:
        kind = (self.path, self.headers["Content-Type"], self.headers["Content-Encoding"])
        if kind == ("/push.v1.PusherService/Push", "application/proto", None):
            return read_push(body)
        assert kind == ("/v1development/profiles", "application/x-protobuf", "gzip"), kind
        assert len(gzip.decompress(body)) <= MAX_BYTES, "too large"
        return otlp.read(gzip.decompress(body))

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        answer = ANSWERS.pop(0) if ANSWERS else "200"
        line = {"answer": answer, "time": time.time(), "token": self.headers["Authorization"]}
        try:
            line |= self.decode(body) if answer == "200" else {}
        except Exception as error:  # noqa: BLE001
            line["error"] = repr(error)
        sys.stdout.write(json.dumps(line) + "\n")
        sys.stdout.flush()
        self.act(answer)

    def act(self, answer: str) -> None:
        self.close_connection = answer in ("silence", "hang-up", "garbage")
        if answer == "silence":
            self.rfile.read()
        elif answer == "garbage":
            self.wfile.write(bytes(range(256)))
        elif answer == "page":
            self.reply(200, b"<!doctype html><title>Sign in</title>")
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
        if retry_after:
            self.send_header("Retry-After", retry_after)
        self.end_headers()
        self.wfile.write(body)


if __name__ == "__main__":
    ANSWERS = Path(sys.argv[1]).read_text().splitlines()
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    if sys.argv[2:]:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(sys.argv[2], sys.argv[3])
        server.socket = context.wrap_socket(server.socket, server_side=True)
    print(server.server_port, flush=True)
    server.serve_forever()
