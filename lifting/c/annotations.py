"""Finds the attributes and pragmas whose effect on the host compiler's code is not modelled."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

# These change neither values nor side effects, or libclang or the lifter models them.
_KNOWN_ATTRIBUTES = frozenset(
    b"""access alias aligned alloc_align alloc_size always_inline annotate artificial assume
    assume_aligned cleanup cold common const constructor counted_by deprecated designated_init
    destructor error expected_throw externally_visible fallthrough fd_arg fd_arg_read fd_arg_write
    flag_enum flatten format format_arg gnu_inline hot ifunc leaf likely malloc may_alias
    maybe_unused mode no_address_safety_analysis no_icf no_instrument_function
    no_profile_instrument_function no_reorder no_sanitize no_sanitize_address no_sanitize_coverage
    no_sanitize_thread no_sanitize_undefined no_split_stack no_stack_protector noclone nocommon
    nodebug nodiscard noinline noipa nonnull nonnull_if_nonzero nonstring noplt noreturn Noreturn
    nothrow null_terminated_string_arg packed pure reproducible retain returns_nonnull section
    sentinel simd stack_protect strict_flex_array symver tls_model transparent_union unavailable
    unlikely unsequenced unused used vector_size visibility warn_if_not_aligned warn_unused_result
    warning weak weakref force_align_arg_pointer""".split()
)
_FUNCTION_ATTRIBUTES = (b"optimize", b"optnone", b"naked", b"target", b"target_clones")
# A pragma outside these namespaces and names is ignored by gcc and by clang.
_INTERPRETED_PRAGMA = re.compile(
    rb"(GCC|clang|STDC)\s+\w+|redefine_extname|scalar_storage_order|float_control|fenv_access"
    rb"|fp_contract|ms_struct|options|align"
)
_KNOWN_PRAGMA = re.compile(
    rb"(GCC|clang)\s+(diagnostic|system_header|visibility|poison|warning|dependency|ivdep|unroll"
    rb"|nounroll|novector|push_options|pop_options|reset_options|loop)\b"
    rb"(?!.*vectorize(_width)?\s*\((?!disable))"  # Permits clang to reassociate a reduction.
    rb"|STDC\s+(FP_CONTRACT\s+(OFF|DEFAULT)|(FENV_ACCESS|CX_LIMITED_RANGE)\s+(OFF|DEFAULT))"
    rb"|clang\s+fp\s+contract\s*\(\s*off\s*\)\s*$"
)
_LINE_MARKER = re.compile(rb'^# \d+ ("(?:\\.|[^"\\\n])*")([ \d]*)$', re.MULTILINE)
_LITERAL = rb""""(?:\\.|[^"\\\n])*"|(?<!\w)(?:u8|[uUL])?'(?:\\.|[^'\\\n])*'"""
_ANNOTATION = re.compile(
    rb"^[ \t]*#[ \t]*pragma[ \t]+(?P<pragma>.*)|(?P<list>\b__attribute(?:__)?\b|\[(?=\s*\[))|"
    + _LITERAL,
    re.MULTILINE,
)
_TOKEN = re.compile(rb"^#.*|" + _LITERAL + rb"|\w+(?:\s*::\s*\w+)?|[][()]", re.MULTILINE)
# These affect the including code even when they appear in a system header.
_FILE_WIDE_ANNOTATION = re.compile(
    rb"^[ \t]*#[ \t]*(pragma[ \t]+GCC[ \t]+optimize)|(scalar_storage_order)", re.M
)


@dataclass(frozen=True)
class Annotation:
    offset: int
    description: str
    is_pragma: bool
    is_function_attribute: bool = False


def find_unknown_annotations(text: bytes) -> Iterator[Annotation]:
    """Yield the attributes and pragmas in the preprocessed `text` that are not modelled."""
    if match := _FILE_WIDE_ANNOTATION.search(text):
        yield Annotation(match.start(), (match[1] or match[2]).decode(), is_pragma=True)
    for start, end in _find_user_ranges(text):
        for match in _ANNOTATION.finditer(text, start, end):
            if match["list"]:
                for name in _read_attribute_names(text, match.end("list"), match["list"] == b"["):
                    if name not in _KNOWN_ATTRIBUTES:
                        description = f"the attribute {name.decode()}"
                        yield Annotation(
                            match.start(), description, False, name in _FUNCTION_ATTRIBUTES
                        )
            elif pragma := match["pragma"]:
                name_match = _INTERPRETED_PRAGMA.match(pragma)
                if name_match and not _KNOWN_PRAGMA.match(pragma):
                    yield Annotation(match.start(), f"pragma {name_match[0].decode()}", True)


def _find_user_ranges(text: bytes) -> Iterator[tuple[int, int]]:
    """Yield the byte ranges of `text` that are not from system headers. The expansion of a system
    header's macro has flag 3 as well, but keeps the name of the user's file."""
    markers = list(_LINE_MARKER.finditer(text))
    user_files = {marker[1] for marker in markers if b"3" not in marker[2]}
    start: int | None = 0
    for marker in markers:
        if marker[1] in user_files:
            start = marker.end() if start is None else start
        elif start is not None:
            yield start, marker.start()
            start = None
    if start is not None:
        yield start, len(text)


def _read_attribute_names(text: bytes, start: int, is_standard: bool) -> Iterator[bytes]:
    """Yield the names in the list at `start`, which follows `__attribute__` or the first `[`."""
    depth = int(is_standard)
    for match in _TOKEN.finditer(text, start):
        token = match[0]
        if token in (b"(", b"["):
            depth += 1
        elif token in (b")", b"]"):
            depth -= 1
            if depth <= 0:
                return
        elif depth == 2 and not token.startswith(b"#"):
            yield re.sub(rb"^_*gnu_*\s*::\s*", b"", token).strip(b"_")
