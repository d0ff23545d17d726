"""Decodes an OTLP export with OpenTelemetry's own classes, and prints what it holds as JSON."""

import json
import sys
from collections import Counter
from pathlib import Path
from typing import Any

from opentelemetry.proto.collector.profiles.v1development.profiles_service_pb2 import (
    ExportProfilesServiceRequest,
)


def read(body: bytes) -> dict[str, Any]:
    request = ExportProfilesServiceRequest.FromString(body)
    tables = request.dictionary
    strings = tables.string_table
    for field, table in tables.ListFields():
        assert table[0] == type(table[0])(), f"{field.name} must start with a zero entry"
    assert all(it.address >> 63 == 0 for it in tables.location_table), "an address of the kernel"

    def attributes(indices: list[int]) -> dict[str, str]:
        entries = (tables.attribute_table[index] for index in indices)
        return {strings[entry.key_strindex]: entry.value.string_value for entry in entries}

    stacks: Counter[str] = Counter()
    types: set[str] = set()
    labels: Counter[str] = Counter()
    links: Counter[str] = Counter()
    for resource in request.resource_profiles:
        for profile in resource.scope_profiles[0].profiles:
            kind = profile.sample_type
            kind_name = f"{strings[kind.type_strindex]}/{strings[kind.unit_strindex]}"
            types.add(kind_name)
            for sample in profile.samples:
                names = [
                    strings[tables.function_table[line.function_index].name_strindex]
                    for location in tables.stack_table[sample.stack_index].location_indices
                    for line in tables.location_table[location].lines
                ]
                pairs = attributes(list(sample.attribute_indices))
                assert len(pairs) == len(sample.attribute_indices), "a key is repeated"
                for key in pairs.keys() - {"thread.id", "thread.name"}:
                    labels[f"{kind_name} {key}={pairs[key]}"] += sum(sample.values)
                if sample.link_index:
                    link = tables.link_table[sample.link_index]
                    links[f"{link.trace_id.hex()}-{link.span_id.hex()}"] += sum(sample.values)
                names += [pairs["thread.name"]] if "thread.name" in pairs else []
                stacks[";".join(reversed(names))] += sum(sample.values)
    mappings = {
        strings[mapping.filename_strindex]: attributes(list(mapping.attribute_indices))
        for mapping in tables.mapping_table[1:]
    }
    resources = [
        {pair.key: pair.value.string_value for pair in resource.resource.attributes}
        for resource in request.resource_profiles
    ]
    return {
        "types": sorted(types),
        "stacks": stacks,
        "labels": labels,
        "links": links,
        "mappings": mappings,
        "resources": resources,
    }


if __name__ == "__main__":
    json.dump(read(Path(sys.argv[1]).read_bytes()), sys.stdout)
