"""pack.py ARCHIVE FILE...: appends the files, uncompressed and each at a multiple of 16 KiB."""

import struct
import sys
from pathlib import Path
from zipfile import ZipFile, ZipInfo

LOCAL_HEADER = 30

with ZipFile(sys.argv[1], "a") as archive:
    for name in sys.argv[2:]:
        member = ZipInfo(f"lib/{name}")
        padding = -(archive.start_dir + LOCAL_HEADER + len(member.filename) + 4) % 16384
        member.extra = struct.pack("<HH", 0xD935, padding) + bytes(padding)
        archive.writestr(member, Path(name).read_bytes())
