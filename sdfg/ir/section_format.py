"""The records of a `.sdfg` section.

Linkers concatenate sections, so each record can be found and checked on its own. Its header holds
the magic number, the format version, the kind, the payload's length, and a CRC-32 of the payload.
The payload is zlib-compressed JSON.
"""

import json
import struct
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

from sdfg.ir.serialize import decode_json, serialize_value

SECTION = ".sdfg"
MAGIC = b"\x89SDFG\r\n\x1a"
VERSION = 6
MAX_JSON_BYTES = 1 << 30
_HEADER = struct.Struct("<8sHHII")


class RecordKind(IntEnum):
    UNIT = 1  # Written when compiling: the SDFGs of one source file.
    REPORT = 2  # Written when linking: the report for each loop.


@dataclass(frozen=True)
class Record:
    kind: int
    payload: bytes

    def load[T](self, kind: type[T]) -> T:
        """Return the payload as an instance of `kind`. Raise ValueError if it describes none."""
        try:
            text = zlib.decompressobj().decompress(self.payload, MAX_JSON_BYTES)
        except zlib.error as error:
            raise ValueError("its payload does not decompress") from error
        return decode_json(json.loads(text), kind)


@dataclass(frozen=True)
class CorruptRecord:
    reason: str


def encode_record(kind: RecordKind, value: Any) -> bytes:
    payload = zlib.compress(serialize_value(value))
    return _HEADER.pack(MAGIC, VERSION, kind, len(payload), zlib.crc32(payload)) + payload


def parse_records(section: bytes) -> Iterator[Record | CorruptRecord]:
    """Yield the records of `section`. After a corrupt record, parsing resumes at the next magic
    number.
    """
    offset = 0
    while offset < len(section):
        record, end = _parse_record(section, offset)
        if end is None:
            next_magic = section.find(MAGIC, offset + 1)
            end = next_magic if next_magic >= 0 else len(section)
        if any(section[offset:end]):  # Linkers may pad with zeros.
            yield record
        offset = end


def _parse_record(section: bytes, offset: int) -> tuple[Record | CorruptRecord, int | None]:
    start = offset + _HEADER.size
    if start > len(section) or not section.startswith(MAGIC, offset):
        return CorruptRecord(f"the record at byte {offset} has no valid header"), None
    _, version, kind, length, checksum = _HEADER.unpack_from(section, offset)
    payload = section[start : start + length]
    if len(payload) != length or zlib.crc32(payload) != checksum:
        return CorruptRecord(f"the record at byte {offset} fails its checksum"), None
    if not 1 <= version <= VERSION or kind not in list(RecordKind):
        reason = f"the record at byte {offset} has format {version}, kind {kind}"
        return CorruptRecord(f"{reason}, which this release does not know"), start + length
    return Record(kind, payload), start + length


def format_c_string(data: bytes) -> str:
    """Return a string literal that both C and the assembler read as exactly `data`."""
    return '"' + "".join([_ESCAPES[byte] for byte in data]) + '"'


# A question mark could begin a trigraph.
_ESCAPES = [
    chr(byte) if 32 <= byte < 127 and chr(byte) not in '"\\?' else f"\\{byte:03o}"
    for byte in range(256)
]


def emit_section_assembly(record: bytes) -> list[str]:
    """Return the assembly lines that append `record` to an object's section."""
    return [
        f'.pushsection {SECTION},"",%progbits',
        *(
            f".ascii {format_c_string(record[offset : offset + 512])}"
            for offset in range(0, len(record), 512)
        ),
        ".popsection",
    ]


def emit_section_c(record: bytes) -> str:
    lines = (format_c_string(line.encode() + b"\n") for line in emit_section_assembly(record))
    return "__asm__(\n" + "\n".join(lines) + ");\n"
