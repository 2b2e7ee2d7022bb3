"""The data model of a random C kernel, and the invariants that keep its behavior defined.

Let S be the largest size of a call. A counter is in [0, S] and a subscript in [0, S + PAD), which
fits every dimension. Vectors are VECTOR_ROWS times longer, for strided and compressed-row
subscripts.

A signed integer is assigned at most STORE_BOUND, and grows by at most TERM_BOUND per statement. A
call executes at most WORK_BUDGET statements, so no load exceeds LOAD_BOUND.

Floating-point values are scaled to stay near 1. Aliased updates can still overflow, so conversions
to integers are guarded and the checksum treats all NaNs as equal.
"""

import random
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

Lines = list[str]

PAD = 4
VECTOR_ROWS = 4
STORE_BOUND = 2**24
TERM_BOUND = 255
WORK_BUDGET = 400_000
LOAD_BOUND = STORE_BOUND + TERM_BOUND * WORK_BUDGET
SIZES = ("n", "m", "p")


@dataclass(frozen=True)
class ElementType:
    c_type: str
    kind: str  # real, signed, wrapping, complex or point
    tag: str  # Selects how the harness fills and hashes it.


DOUBLE = ElementType("double", "real", "DOUBLES")
FLOAT = ElementType("float", "real", "FLOATS")
INT = ElementType("int", "signed", "INTS")
LONG = ElementType("long", "signed", "LONGS")
UNSIGNED = ElementType("unsigned", "wrapping", "BYTES")
BYTE = ElementType("unsigned char", "wrapping", "BYTES")
COMPLEX = ElementType("double complex", "complex", "DOUBLES")
POINT = ElementType("struct point", "point", "DOUBLES")

NUMERIC_TYPE_WEIGHTS = {DOUBLE: 12, FLOAT: 4, INT: 3, LONG: 1, UNSIGNED: 1, BYTE: 1, COMPLEX: 1}
TYPE_WEIGHTS = {**NUMERIC_TYPE_WEIGHTS, POINT: 2}

# Storage by rank. `pool` is the global that pointer arguments point into, `field` a pointer in
# the state struct, and `member` an array in it.
STORAGES = {
    1: {"pointer": 10, "global": 3, "field": 2, "member": 1, "pool": 1},
    2: {"pointer": 5, "vla": 4, "global": 4, "table": 2, "field": 1, "member": 1},
    3: {"pointer": 2, "vla": 2, "global": 2},
}
FLAT_STORAGES = ("pointer", "field")


@dataclass(frozen=True)
class Array:
    name: str
    element: ElementType
    rank: int
    storage: str
    stride: str = ""

    def format_element(self, subscripts: Sequence[str]) -> str:
        if self.storage not in FLAT_STORAGES:
            return self.name + "".join(f"[{subscript}]" for subscript in subscripts)
        offset = subscripts[0]
        for subscript in subscripts[1:]:
            row_offset = f"{parenthesize_operand(offset)} * {self.stride}"
            offset = f"{row_offset} + {parenthesize_operand(subscript)}"
        return f"{self.name}[{offset}]"

    def format_row(self, subscript: str) -> str:
        if self.storage in FLAT_STORAGES:
            return f"{self.name} + {parenthesize_operand(subscript)} * {self.stride}"
        return f"{self.name}[{subscript}]"


@dataclass(frozen=True)
class Lvalue:
    """An lvalue that holds a defined value."""

    text: str
    element: ElementType


@dataclass(frozen=True)
class Counter:
    """A loop counter, for which `low <= counter <= size + top` holds inside its loop."""

    name: str
    c_type: str
    low: int
    size: str
    top: int

    @property
    def signed_text(self) -> str:
        return f"(int){self.name}" if self.c_type in ("unsigned", "size_t") else self.name


@dataclass(frozen=True)
class Scope:
    counters: tuple[Counter, ...] = ()
    trip_bounds: tuple[str, ...] = ()  # A size that bounds each enclosing loop's trip count.
    lvalues: tuple[Lvalue, ...] = ()  # Reading these adds no loop-carried dependence.
    may_continue: bool = False

    def extend_lvalues(self, *lvalues: Lvalue) -> Scope:
        return replace(self, lvalues=self.lvalues + lvalues)


@dataclass
class KernelBuilder:
    number: int
    rng: random.Random
    main_element: ElementType = DOUBLE
    size_texts: dict[str, str] = field(default_factory=dict)
    arrays: list[Array] = field(default_factory=list)
    globals: list[Lvalue] = field(default_factory=list)
    fields: list[Lvalue] = field(default_factory=list)
    locals: dict[str, str] = field(default_factory=dict)
    results: list[Lvalue] = field(default_factory=list)
    statement_counts: list[tuple[tuple[str, ...], int]] = field(default_factory=list)
    outputs: set[Array] = field(default_factory=set)
    name_count: int = 0
    # The state of the current nest.
    read_arrays: set[Array] = field(default_factory=set)
    written_arrays: set[Array] = field(default_factory=set)
    is_hazard_pending: bool = False

    def draw_bool(self, probability: float) -> bool:
        return self.rng.random() < probability

    def pick_option[T](self, *options: T) -> T:
        return self.rng.choice(options)

    def pick_weighted[T](self, weights: Mapping[T, float]) -> T:
        return self.rng.choices(list(weights), list(weights.values()))[0]

    def draw_hazard(self, probability: float = 0.35) -> bool:
        """Return True with `probability` if the current nest still needs its dependence hazard.

        A nest gets at most one hazard, so that no other hazard masks it.
        """
        if self.is_hazard_pending and self.draw_bool(probability):
            self.is_hazard_pending = False
            return True
        return False

    def create_name(self, prefix: str) -> str:
        self.name_count += 1
        return f"{prefix}{self.name_count}"

    def qualify_name(self, name: str) -> str:
        return f"{name}_{self.number}"

    @property
    def extent(self) -> str:
        return self.qualify_name("EXTENT")

    def pick_size(self) -> str:
        return self.pick_weighted({"n": 5, "m": 3, "p": 1})

    def pick_type(self, choices: Mapping[ElementType, float] = TYPE_WEIGHTS) -> ElementType:
        if self.main_element in choices and self.draw_bool(0.8):
            return self.main_element
        return self.pick_weighted(choices)

    def pick_real_type(self) -> ElementType:
        return self.pick_type({DOUBLE: 3, FLOAT: 1})

    def pick_input(self, element: ElementType, rank: int, storages: Sequence[str] = ()) -> Array:
        array = self._pick_array(
            element, rank, storages, self.written_arrays, reuse_probability=0.8
        )
        self.read_arrays.add(array)
        return array

    def pick_output(self, element: ElementType, rank: int, storages: Sequence[str] = ()) -> Array:
        array = self._pick_array(
            element, rank, storages, self.read_arrays | self.written_arrays, reuse_probability=0.7
        )
        self.written_arrays.add(array)
        self.outputs.add(array)
        return array

    def _pick_array(
        self,
        element: ElementType,
        rank: int,
        storages: Sequence[str],
        excluded_arrays: set[Array],
        reuse_probability: float,
    ) -> Array:
        storage_weights = {
            storage: weight
            for storage, weight in STORAGES[rank].items()
            if not storages or storage in storages
        }
        candidates = [
            array
            for array in self.arrays
            if (array.element, array.rank) == (element, rank)
            and array.storage in storage_weights
            and array not in excluded_arrays
        ]
        if candidates and (len(candidates) > 2 or self.draw_bool(reuse_probability)):
            return self.pick_option(*candidates)
        return self.create_array(element, rank, self.pick_weighted(storage_weights))

    def create_array(self, element: ElementType, rank: int, storage: str) -> Array:
        name = self.create_name("vac"[rank - 1])
        if storage == "pool":
            name = self.get_pool_name(element)
            if any(array.name == name for array in self.arrays):
                return self.create_array(element, rank, "pointer")
        elif storage == "global":
            name = self.qualify_name(name)
        elif storage in ("field", "member"):
            name = f"s->{name}"
        stride = self.pick_weighted(
            {"ld": 4, "w": 1, self.size_texts["n"]: 1, self.size_texts["m"]: 1}
        )
        self.arrays.append(Array(name, element, rank, storage, stride))
        return self.arrays[-1]

    def get_pool_name(self, element: ElementType) -> str:
        return self.qualify_name("pool_" + element.c_type.split()[-1])

    def create_scalar(self, element: ElementType, is_live_out: bool = True) -> Lvalue:
        """Return a new initialized scalar of type `element` whose lifetime spans the nest. A local
        is returned from the kernel if `is_live_out`.
        """
        name = self.create_name("x")
        storage = self.pick_weighted({"local": 6, "global": 1, "field": 1})
        if storage == "global":
            self.globals.append(Lvalue(self.qualify_name(name), element))
            return self.globals[-1]
        if storage == "field":
            self.fields.append(Lvalue(f"s->{name}", element))
            return self.fields[-1]
        initializers = {"point": "{0.5, -0.25, 0.75}", "real": self.pick_option("0", "0.3", "-0.7")}
        self.locals[name] = f"{element.c_type} {name} = {initializers.get(element.kind, '1')};"
        if is_live_out:
            self.results.append(Lvalue(name, element))
        return Lvalue(name, element)


def parenthesize_operand(text: str) -> str:
    return f"({text})" if " " in text else text


def add_offset(text: str, offset: int) -> str:
    if text.isdigit():
        return str(int(text) + offset)
    return f"{text} {'+' if offset > 0 else '-'} {abs(offset)}" if offset else text


def indent_lines(lines: Iterable[str]) -> Lines:
    return ["  " + line for line in lines]


def format_block(header: str, body: Lines, footer: str = "") -> Lines:
    return [f"{header} {{".lstrip(), *indent_lines(body), "}" + footer]


def format_control_statement(header: str, body: Lines) -> Lines:
    """Return `header` followed by `body`, without braces if `body` is a single line."""
    return [header, *indent_lines(body)] if len(body) == 1 else format_block(header, body)
