"""The variables of a random Fortran kernel, and the code that declares, initializes and hashes
them.

A kernel receives the sizes n, m <= n, h = n / 2 and e = n + 4. Every dimension has at least e
elements, and every counter is in [1, n]. Inputs are never assigned, and real inputs contain no
zero.
"""

import random
from collections import defaultdict
from dataclasses import dataclass

MAX_SIZE = 40
TYPES = {"d": "real(8)", "s": "real(4)", "i": "integer", "l": "logical"}
DUMMY_STORAGES = ("explicit", "assumed size", "assumed shape", "allocatable dummy")
STORAGES = (
    *DUMMY_STORAGES,
    *DUMMY_STORAGES[:3],
    "automatic",
    "local",
    "module",
    "fixed",
    "common",
    "pointer",
)
STORAGES += ("pointer", "component", "record")

# Every loop here accesses a volatile variable, so only the kernels become generated code.
SUPPORT_MODULE = """\
module support
  implicit none
  integer(8), volatile :: state = 1, hash = 0
  integer, allocatable :: perm(:), bins(:)
{interfaces}
contains
  integer function draw(count)
    integer, intent(in) :: count
    state = mod(state * 48271, 2147483647_8)
    draw = int(mod(state, int(count, 8)))
  end function
  subroutine shuffle(e)
    integer :: e, i, j
    if (allocated(perm)) deallocate(perm, bins)
    allocate(perm(e), bins(e))
    do i = 1, e
      j = 1 + draw(i)
      if (j < i) perm(i) = perm(j)
      perm(j) = i - 1
      bins(i) = draw(e)
    end do
  end subroutine
{procedures}
end module"""
FILL_AND_MIX = """\
  impure elemental subroutine fill_{t}(x)
    {type}, intent(out) :: x
    x = {drawn}
  end subroutine
  impure elemental subroutine mix_{t}(x)
    {type}, intent(in) :: x
    integer :: words(storage_size(x) / 32), i
    words = transfer(x, words)
    do i = 1, size(words)
      hash = modulo(hash * 8191 + words(i), 281474976710597_8)
    end do
  end subroutine"""
RANDOM_VALUES = {"i": "draw(19) - 9", "l": "draw(2) == 0"}


def format_support_module():
    interfaces = [
        f"  interface {name}\n"
        f"    module procedure {', '.join(f'{name}_{type_code}' for type_code in TYPES)}\n"
        "  end interface"
        for name in ("fill", "mix")
    ]
    procedures = [
        FILL_AND_MIX.format(
            t=type_code,
            type=name,
            drawn=RANDOM_VALUES.get(type_code, "(draw(3988) - 1993.5d0) / 997"),
        )
        for type_code, name in TYPES.items()
    ]
    return SUPPORT_MODULE.format(interfaces="\n".join(interfaces), procedures="\n".join(procedures))


def add_offset(text, offset):
    return f"{text}{offset:+}" if offset else text


@dataclass(frozen=True)
class Array:
    path: str  # `{}` stands for the subscripts and `@` for the index of an enclosing record.
    type: str
    lower: tuple[int, ...]
    is_writable: bool
    storage: str

    @property
    def has_exact_extents(self):
        """Whether every extent equals e, so that section bounds can be omitted."""
        return self.storage not in ("assumed size", "fixed", "common")


class KernelBuilder(random.Random):
    """The random generator of one kernel, and the lines collected for each part of its module."""

    def __init__(self, number, seed):
        super().__init__(seed)
        self.number, self.arrays, self.parts = number, [], defaultdict(list)
        self.main_type = self.pick_option(*"dddsi")
        self.name_count = self.statement_count = 0

    def pick_option(self, *options):
        return self.choice(options)

    def draw_bool(self, probability):
        return self.random() < probability

    def create_name(self, prefix):
        self.name_count += 1
        return f"{prefix}{self.name_count}"

    def add_lines(self, **lines):
        for part, line in lines.items():
            if line not in self.parts[part]:
                self.parts[part].append(line)

    def declare_scalar(self, type_code, is_observed=True):
        name = self.create_name("t")
        self.add_lines(
            **{self.pick_option("locals", "locals", "module"): f"{TYPES[type_code]} :: {name}"}
        )
        self.add_lines(enter=f"{name} = {'.true.' if type_code == 'l' else 1}")
        if is_observed:
            self.add_lines(leave=f"call mix(({name}))")
        return name

    def declare_array(self, type_code, rank, is_writable, storage=None):
        name = self.create_name("a" if is_writable else "c")
        storage = storage or self.choice(STORAGES)
        if storage == "pointer" and not is_writable:
            storage = "module"
        lower = tuple(self.pick_option(1, 1, 1, 0, 0, -2, 5) for _ in range(rank))
        if storage in (*DUMMY_STORAGES, "optional"):
            path = self._declare_dummy(name, TYPES[type_code], lower, storage)
        else:
            path = self._declare_variable(name, type_code, lower, storage)
        return Array(path, type_code, lower, is_writable, storage)

    def _add_fill_and_checksum(self, name, is_local=False):
        fill_part, checksum_part = ("enter", "leave") if is_local else ("setup", "finish")
        self.add_lines(**{fill_part: f"call fill({name})", checksum_part: f"call mix({name})"})

    def _declare_dummy(self, name, kind, lower, storage):
        shape, allocated_bounds, actual = _format_bounds(lower), _format_bounds(lower), name
        if storage == "allocatable dummy":
            dummy_type, shape = f"{kind}, allocatable", _format_deferred_shape(lower)
        else:
            dummy_type = f"{kind}, optional" if storage == "optional" else kind
            if self.draw_bool(0.5):
                allocated_bounds = ",".join("2*e" for _ in lower)
                actual = f"{name}({self._generate_section(lower)})"
        if storage == "assumed size":
            shape = shape.rpartition(":")[0] + ":*"
        elif storage in ("assumed shape", "optional"):
            shape = ",".join(f"{low}:" for low in lower)
        self.add_lines(dummies=name, locals=f"{dummy_type} :: {name}({shape})")
        self.add_lines(**{"optionals" if storage == "optional" else "actuals": f"{name}={actual}"})
        self.add_lines(held=f"{kind}, allocatable :: {name}({_format_deferred_shape(lower)})")
        self.add_lines(setup=f"allocate({name}({allocated_bounds}))")
        self._add_fill_and_checksum(name)
        return name + "{}"

    def _generate_section(self, lower):
        triplets = ("1:e", "1:e", "2:e+1", "3:e+2", "e:1:-1", "1:2*e:2", "2*e:1:-2")
        return ",".join(self.choice(triplets) for _ in lower)

    def _declare_variable(self, name, type_code, lower, storage):
        kind = TYPES[type_code]
        bounds = _format_bounds(lower)
        colons = _format_deferred_shape(lower)
        allocatable = f"{kind}, allocatable :: {name}({colons})"
        fixed_declaration = (
            f"{kind} :: {name}({','.join(f'{low}:{low + MAX_SIZE + 3}' for low in lower)})"
        )
        match storage:
            case "automatic":
                self.add_lines(locals=f"{kind} :: {name}({bounds})")
            case "local":
                self.add_lines(locals=allocatable, enter=f"allocate({name}({bounds}))")
            case "module":
                self.add_lines(module=allocatable, setup=f"allocate({name}({bounds}))")
                self.add_lines(release=f"deallocate({name})")
            case "fixed":
                self.add_lines(module=fixed_declaration)
            case "common":
                self.add_lines(
                    module=f"{fixed_declaration}; common /block{self.number}_{type_code}/ {name}"
                )
            case "pointer":  # Pointers of one type and rank overlap in a shared pool.
                pool, starts = f"pool_{type_code}{len(lower)}", ",".join(f"{low}:" for low in lower)
                self.add_lines(module=f"{kind}, pointer :: {name}({colons})")
                self.add_lines(held=f"{kind}, target :: {pool}({','.join('2*e' for _ in lower)})")
                self.add_lines(setup=f"{name}({starts}) => {pool}({self._generate_section(lower)})")
                self._add_fill_and_checksum(pool)
                return name + "{}"
            case "component":
                self.add_lines(module=f"type {name}_in; {allocatable}; end type")
                self.add_lines(module=f"type {name}_out; type({name}_in) :: b(2); end type")
                self.add_lines(module=f"type({name}_out) :: w{name}")
                for part in (f"w{name}%b({index})%{name}" for index in (1, 2)):
                    self.add_lines(
                        setup=f"allocate({part}({bounds}))", release=f"deallocate({part})"
                    )
                    self._add_fill_and_checksum(part)
                return f"w{name}%b(@)%{name}{{}}"
            case "record":
                self.add_lines(module=f"type {name}_in; integer :: tag = 7; {kind} :: x; end type")
                self.add_lines(module=f"type({name}_in), allocatable :: {name}({colons})")
                self.add_lines(setup=f"allocate({name}({bounds}))", release=f"deallocate({name})")
                self.add_lines(finish=f"call mix({name}%tag)")
                self._add_fill_and_checksum(f"{name}%x")
                return name + "{}%x"
        self._add_fill_and_checksum(name, is_local=storage in ("automatic", "local"))
        return name + "{}"


def _format_bounds(lower):
    return ",".join(f"{low}:{add_offset('e', low - 1)}" for low in lower)


def _format_deferred_shape(lower):
    return ",".join(":" for _ in lower)
