"""A preload library that replaces the code of some regions in a linked program.

Tuning thus needs neither the objects nor another link. The library reaches the program's hidden
run-time functions and variables through their addresses in its symbol table.
"""

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from sdfg.linkstage.api import shared_libraries
from sdfg.linkstage.results.plan import GeneratedRegion
from sdfg.linkstage.toolchain.compile_sources import COMMON_FLAGS, Source, read_runtime_header
from sdfg.tools.replan import InspectedBinary

_PRELUDE = """\
#define _GNU_SOURCE
#include <dlfcn.h>
#include <link.h>
#define BASE ((char *)_r_debug.r_map->l_addr)
"""


class PreloadBuilder:
    def __init__(self, program: InspectedBinary) -> None:
        self._program_stat = os.stat(program.path)
        self._addresses = {
            name: max(definitions, key=lambda entry: entry.is_global).address
            for name, entries in program.binary.read_symbols().items()
            if (definitions := [entry for entry in entries if entry.is_defined])
        }

    @property
    def has_symbols(self) -> bool:
        return "sdfg_regions" in self._addresses

    def build_library(self, regions: Mapping[int, GeneratedRegion], directory: Path) -> bytes:
        """Build the preload library in `directory`, and return its bytes. `regions` is keyed by
        index in the program's region table.
        """
        region_sources = (
            source for region in regions.values() for source in (region.source, *region.helpers)
        )
        sources = [
            replace(source, flags=(*source.flags, "-DSDFG_IS_CANDIDATE"))
            for source in dict.fromkeys(region_sources)
        ]
        text = "".join(source.text for source in sources)
        glue = (
            Source("", text_of_glue, COMMON_FLAGS)
            for text_of_glue in (
                self._emit_symbol_stubs(text),
                self._emit_patch_constructor(regions),
            )
        )
        flags = (flag for region in regions.values() for flag in region.link_flags)
        return shared_libraries.build_shared_library([*sources, *glue], directory, *flags, "-ldl")

    def _emit_symbol_stubs(self, text: str) -> str:
        lines = [_PRELUDE]
        functions = re.findall(r"\b(sdfg_\w+)\(", read_runtime_header()) + re.findall(
            r"__sdfg_\w+_statics", text
        )
        for name in sorted(self._addresses.keys() & set(functions)):
            lines.append(
                f"static void *at_{name}(void) {{ return BASE + {self._addresses[name]}; }}"
            )
            lines.append(f'void {name}(void) __attribute__((ifunc("at_{name}")));')
        for name in sorted(set(re.findall(r"SDFG_ADDRESS\(sdfg_symbol_(\w+),", text))):
            offset = self._addresses.get(name)
            address = f"BASE + {offset}" if offset else f'dlsym(RTLD_DEFAULT, "{name}")'
            lines.append(f"void *sdfg_symbol_{name}(void) {{ return {address}; }}")
        return "\n".join([*lines, ""])

    def _emit_patch_constructor(self, regions: Mapping[int, GeneratedRegion]) -> str:
        """Return a C constructor that installs `regions`. It skips any other executable, since
        child processes inherit the preload library.
        """
        is_other_program = (
            f"self.st_ino != {self._program_stat.st_ino}uL"
            f" || self.st_dev != {self._program_stat.st_dev}uL"
        )
        lines = (
            f'{_PRELUDE}#include <sys/stat.h>\n#include "sdfg.h"',
            *(f"int {region.function}(void *);" for region in regions.values()),
            "__attribute__((constructor)) static void patch(void) {",
            "  struct stat self;",
            f'  if (stat("/proc/self/exe", &self) || {is_other_program}) return;',
            f"  sdfg_region *table = (sdfg_region *)(BASE + {self._addresses['sdfg_regions']});",
            *(f"  table[{index}].code = {region.function};" for index, region in regions.items()),
            "}\n",
        )
        return "\n".join(lines)
