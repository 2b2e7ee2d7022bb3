"""A reader for the parts of ELF objects, archives and executables that the link stage needs."""

import io
import os
import struct
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from sdfg.ir.section_format import SECTION
from sdfg.linkstage.program.observable_state import ObservableState, detect_observable_state
from sdfg.linkstage.support.lazy_imports import defer_imports
from sdfg.linkstage.support.options import UsageError

with defer_imports("pdb", "traceback"):  # Importing them would take a tenth of a small link's time.
    from elftools.common.exceptions import ELFError
    from elftools.elf.elffile import ELFFile

_ARCHIVE_MAGIC, _THIN_ARCHIVE_MAGIC = b"!<arch>\n", b"!<thin>\n"
_MEMBER_HEADER_BYTES = 60
_MAX_SMALL_IMAGE_BYTES = (2 << 30) - (128 << 20)  # 128 MiB remain for generated code.


_SYMBOL = struct.Struct("IBBHQQ")  # Elf64_Sym, which pyelftools takes 100 times as long to read.
_TLS, _IFUNC = 6, 10


@dataclass(frozen=True)
class SymbolEntry:
    """An entry of an ELF symbol table."""

    address: int
    is_global: bool
    is_defined: bool
    is_tls_or_ifunc: bool


@dataclass(frozen=True)
class Binary:
    section: bytes
    is_linked: bool = False
    is_shared_library: bool = False
    observable_state: ObservableState = field(default_factory=ObservableState)
    symbol_table: bytes = b""
    symbol_names: bytes = b""
    has_line_table: bool = False  # At least one object was compiled with -g.
    is_dynamic: bool = False  # An executable that the dynamic loader starts.
    image_bytes: int = 0  # The span of addresses that its segments occupy.

    @property
    def code_model_flags(self) -> tuple[str, ...]:
        """The compiler flags for added code, for which 32-bit offsets do not suffice in a large
        image.
        """
        is_large = self.image_bytes > _MAX_SMALL_IMAGE_BYTES and os.uname().machine == "x86_64"
        return ("-mcmodel=large",) if is_large else ()

    def read_symbols(self) -> dict[str, list[SymbolEntry]]:
        entries = defaultdict(list)
        for name_offset, info, _, section, address, _ in _SYMBOL.iter_unpack(self.symbol_table):
            name = self.symbol_names[name_offset : self.symbol_names.find(b"\0", name_offset)]
            entry = SymbolEntry(address, info >= 16, section != 0, info % 16 in (_TLS, _IFUNC))
            # Strip the symbol version.
            entries[name.decode("latin-1").partition("@")[0]].append(entry)
        return dict(entries)


def read_binary(path: Path) -> Binary:
    """Read the ELF file or archive at `path`. An archive is read as one object with the
    concatenated sections of its members.
    """
    try:
        with path.open("rb") as file:
            if file.read(len(_ARCHIVE_MAGIC)) not in (_ARCHIVE_MAGIC, _THIN_ARCHIVE_MAGIC):
                return _read_elf(ELFFile(file))
        members = (data for data in _read_archive_members(path) if data.startswith(b"\x7fELF"))
        sections = (_read_elf(ELFFile(io.BytesIO(data))).section for data in members)
        return Binary(b"".join(sections))
    except OSError as error:
        raise UsageError(f"{error.filename or path}: {error.strerror}") from None
    except ELFError, ValueError, OverflowError:
        raise UsageError(f"{path}: not a valid ELF object, archive or executable") from None


def _read_elf(elf: ELFFile) -> Binary:
    def read_section(name: str) -> bytes:
        return b"".join(
            elf_section.data() for elf_section in elf.iter_sections() if elf_section.name == name
        )

    file_type = elf["e_type"]
    section, is_linked = read_section(SECTION), file_type != "ET_REL"
    if not (section and is_linked):
        return Binary(section, is_linked)
    is_dynamic = any(segment["p_type"] == "PT_INTERP" for segment in elf.iter_segments())
    is_pie = any(
        tag["d_tag"] == "DT_FLAGS_1" and tag["d_val"] & 0x8000000
        for dynamic_section in elf.iter_sections("SHT_DYNAMIC")
        for tag in dynamic_section.iter_tags()  # type: ignore[attr-defined]
    )
    is_library = file_type == "ET_DYN" and not (is_dynamic or is_pie)
    imported_names = read_section(".dynstr" if is_dynamic else ".strtab")
    symbols = read_section(".symtab"), read_section(".strtab")
    observable_state = detect_observable_state(imported_names, symbols[1], is_library)
    has_line_table = elf.has_section(".debug_line")
    segment_ends = (
        segment["p_vaddr"] + segment["p_memsz"] for segment in elf.iter_segments("PT_LOAD")
    )
    return Binary(
        section,
        True,
        is_library,
        observable_state,
        *symbols,
        has_line_table,
        is_dynamic,
        max(segment_ends),
    )


def _read_archive_members(path: Path) -> Iterator[bytes]:
    data = path.read_bytes()
    is_thin, offset, long_names = data.startswith(_THIN_ARCHIVE_MAGIC), len(_ARCHIVE_MAGIC), b""
    while offset + _MEMBER_HEADER_BYTES <= len(data):
        name = data[offset : offset + 16].rstrip()
        size = int(data[offset + 48 : offset + 58])
        if size < 0:
            raise ValueError("negative size")
        offset += _MEMBER_HEADER_BYTES
        if is_thin and name[1:].isdigit():  # A thin archive's member is an external file.
            member = long_names[int(name[1:]) :].partition(b"/\n")[0]
            yield (path.parent / os.fsdecode(member)).read_bytes()
            continue
        if name == b"//":
            long_names = data[offset : offset + size]
        yield data[offset : offset + size]
        offset += size + size % 2
