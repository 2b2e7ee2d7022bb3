"""A generator of random Fortran programs with derived types, their implicit actions, and ASSOCIATE.

Every component is defined before it is read, by a statement or by default initialization. `python
-m tests.random_programs.fortran_types SEED` prints one program.
"""

import random
import sys
from dataclasses import dataclass, field

from .fortran import format_block

ELEMENT_COUNT = 6000


@dataclass
class DerivedType:
    name: str
    leaves: dict[str, bool] = field(default_factory=dict)  # Path: whether it has a default value.
    allocatables: list[str] = field(default_factory=list)
    has_impure_action: bool = False  # A finalizer or a defined assignment, also of a component.
    constructor_arity: int = 0  # 0 unless all components are numeric scalars.


class ProgramGenerator(random.Random):
    def __init__(self, seed):
        super().__init__(f"types/{seed}")
        self.types, self.definitions, self.bound_procedures, self.procedures = [], [], [], []
        self.name_count = 0

    def draw_bool(self, probability):
        return self.random() < probability

    def create_name(self, prefix):
        self.name_count += 1
        return f"{prefix}{self.name_count}"

    def create_constant(self):
        return f"{self.randint(1, 40) / 8}d0"

    def create_expression(self, *operands):
        """Return a random expression over `operands` whose magnitude is of their order."""
        left, right = self.choice(operands), self.choice(operands)
        return self.choice(
            [
                f"0.5d0*{left} + {self.create_constant()}",
                f"({left} + {right})/3",
                f"sqrt(abs({left}) + {self.create_constant()})",
                f"{left}/(1 + abs(dble({right})))",
            ]
        )

    def define_type(self):
        new_type = DerivedType(self.create_name("record"))
        header, lines, default_rate = "type", [], self.choice([0, 0.5, 1, 1, 1])
        is_flat = True
        if self.types and self.draw_bool(0.25):
            parent = self.choice(self.types)
            header, is_flat = f"type, extends({parent.name})", False
            self.embed_components(new_type, parent, [""])
        for _ in range(self.randint(1, 3)):
            name, has_default = self.create_name("part"), self.draw_bool(default_rate)
            extent = self.choice([0, 0, 0, 2])
            shape = f"({extent})" if extent else ""
            paths = [f"%{name}({index + 1})" for index in range(extent)] or [f"%{name}"]
            small_types = [candidate for candidate in self.types if len(candidate.leaves) < 5]
            if small_types and self.draw_bool(0.3):
                inner_type, is_flat = self.choice(small_types), False
                lines.append(f"type({inner_type.name}) :: {name}{shape}")
                self.embed_components(new_type, inner_type, paths)
                continue
            kind = self.choice(["real(8)", "real(8)", "real(4)", "integer"])
            values = [self.create_constant() for _ in paths]
            value = f"[{', '.join(values)}]" if extent and self.draw_bool(0.5) else values[0]
            lines.append(f"{kind} :: {name}{shape}" + (f" = {value}" if has_default else ""))
            new_type.leaves |= dict.fromkeys(paths, has_default)
            is_flat &= not extent
        new_type.constructor_arity = len(lines) if is_flat else 0
        lines += self.add_implicit_action(new_type)
        self.definitions += format_block(f"{header} :: {new_type.name}", lines, "end type")
        self.types.append(new_type)

    def embed_components(self, outer_type, inner_type, paths):
        for path in paths:
            outer_type.leaves |= {
                path + leaf: default for leaf, default in inner_type.leaves.items()
            }
            outer_type.allocatables += [
                path + allocatable for allocatable in inner_type.allocatables
            ]
        outer_type.has_impure_action |= inner_type.has_impure_action

    def add_implicit_action(self, new_type):
        """Return the lines that give `new_type` an allocatable component, a finalizer or a defined
        assignment.
        """
        kind = self.choice(["none"] * 7 + ["allocatable", "final", "assignment"])
        if kind == "allocatable":
            name, new_type.constructor_arity = self.create_name("extra"), 0
            new_type.allocatables.append(f"%{name}")
            return [f"real(8), allocatable :: {name}(:)"]
        if kind == "final":
            name = self.create_name("finalize")
            body = [
                f"type({new_type.name}), intent(inout) :: item",
                "action_count = action_count + 1",
            ]
            bindings, dummies = [f"final :: {name}"], "item"
        elif kind == "assignment" and not new_type.has_impure_action:
            name = self.create_name("assign")
            body = [f"class({new_type.name}), intent(inout) :: item"]
            body += [
                f"type({new_type.name}), intent(in) :: source",
                "action_count = action_count + 3",
            ]
            body += [f"item{leaf} = source{leaf}/2" for leaf in new_type.leaves]
            bindings = [f"procedure :: {name}", f"generic :: assignment(=) => {name}"]
            dummies = "item, source"
        else:
            return []
        new_type.has_impure_action = True
        header = f"impure elemental subroutine {name}({dummies})"
        self.bound_procedures += format_block(header, body, "end subroutine")
        return ["contains", *bindings]

    def define_leaves(self, derived_type, variable, operand):
        """Return statements that define the scalar components of a default-initialized `variable`
        from `operand`.
        """
        lines = []
        for leaf, has_default in derived_type.leaves.items():
            if not has_default or self.draw_bool(0.25):
                operands = [operand, *([f"dble({variable}{leaf})"] if has_default else [])]
                lines.append(f"{variable}{leaf} = {self.create_expression(*operands)}")
        return lines

    def read_leaf(self, derived_type, variable):
        return f"dble({variable}{self.choice(list(derived_type.leaves))})"

    def declare_local(self, operand):
        """Return the declaration of a derived-type local, the statements that define it from
        `operand`, and an expression that reads it.
        """
        derived_type, name = self.choice(self.types), self.create_name("local")
        shape, element = self.choice([("", name), ("", name), ("(2)", f"{name}(2)")])
        declaration = f"type({derived_type.name}) :: {name}{shape}"
        if self.draw_bool(0.25):
            return declaration, [], operand
        lines = self.define_leaves(derived_type, element, operand)
        return declaration, lines, self.read_leaf(derived_type, element)

    def define_factory(self, derived_type):
        name = self.create_name("make")
        result, clause = self.choice([(name, ""), ("created", " result(created)")])
        body = ["real(8), intent(in) :: x", f"type({derived_type.name}) :: {result}"]
        body += self.define_leaves(derived_type, result, "x")
        self.procedures += format_block(f"function {name}(x){clause}", body, "end function")
        return name

    def define_reader(self, derived_type):
        name = self.create_name("read")
        body = [
            f"{self.choice(['type', 'type', 'class'])}({derived_type.name}), intent(in) :: item"
        ]
        value = self.read_leaf(derived_type, "item")
        if self.draw_bool(0.5):
            declaration, lines, value = self.declare_local(value)
            body += [declaration, *lines]
        body.append(
            f"{name} = {self.create_expression(value, self.read_leaf(derived_type, 'item'))}"
        )
        self.procedures += format_block(f"real(8) function {name}(item)", body, "end function")
        return name

    def define_reset(self, derived_type, form):
        name = self.create_name("reset")
        keyword = "class" if form == "polymorphic" else "type"
        optional = ", optional" if form == "optional" else ""
        shape = {"assumed shape": "(:)", "explicit shape": "(2)"}.get(form, "")
        body = [f"{keyword}({derived_type.name}), intent(out){optional} :: item{shape}"]
        body.append("real(8), intent(in) :: x")
        for element in ("item(1)", "item(2)") if shape else ("item",):
            lines = self.define_leaves(derived_type, element, "x")
            body += [f"if (present(item)) {line}" if optional else line for line in lines]
        prefix = "elemental " if form == "elemental" else ""
        self.procedures += format_block(
            f"{prefix}subroutine {name}(x, item)", body, "end subroutine"
        )
        return name

    def assign_result(self, derived_type, items):
        return [f"{items}(i) = {self.define_factory(derived_type)}(a(i))"]

    def pass_result(self, derived_type, items):
        return [
            f"a(i) = {self.define_reader(derived_type)}({self.define_factory(derived_type)}(b(i)))"
        ]

    def read_item(self, derived_type, items):
        return [f"a(i) = a(i)/2 + {self.define_reader(derived_type)}({items}(i))"]

    def reset_item(self, derived_type, items):
        forms = ["scalar", "optional", "polymorphic", "assumed shape", "explicit shape"]
        form = self.choice(forms if derived_type.has_impure_action else [*forms, "elemental"])
        step = self.choice(["", ":n"]) if "shape" in form else ""
        sections = {"": "i:i + 1", ":n": "i:i + n:n"}
        actual = f"{items}({sections[step] if 'shape' in form else 'i'})"
        return [f"call {self.define_reset(derived_type, form)}(a(i), {actual})"]

    def copy_item(self, derived_type, items):
        source = f"{items}({self.choice(['i + n', 'i + 1', '2*n + 1 - i'])})"
        if derived_type.constructor_arity and self.draw_bool(0.4):
            values = [self.create_expression("a(i)") for _ in range(derived_type.constructor_arity)]
            source = f"{derived_type.name}({', '.join(values)})"
        return [f"{items}(i) = {source}"]

    def create_block(self, derived_type, items):
        declaration, lines, value = self.declare_local("b(i)")
        body = [declaration, *lines, f"a(i) = {self.create_expression(value, 'a(i)')}"]
        return format_block("block", body, "end block")

    def create_associate(self, derived_type, items):
        """Return an ASSOCIATE construct that modifies the selector's variable before reading the
        associate name, which distinguishes a copy from an alias.
        """
        name, leaf = self.create_name("name"), self.choice(list(derived_type.leaves))
        variable, selector, value = self.choice(
            [
                ("a(i)", "a(i)", name),
                ("scalar", "scalar", name),
                ("a(i)", "a(i) + b(i)", name),
                ("a(i)", "a(i:i + 1)", f"{name}(1)"),
                (f"{items}(i){leaf}", f"{items}(i){leaf}", f"dble({name})"),
                *(
                    [(f"{items}(i){leaf}", f"{items}(i)", f"dble({name}{leaf})")]
                    if not (derived_type.has_impure_action or derived_type.allocatables)
                    else []
                ),
            ]
        )
        body = [f"{variable} = {self.create_expression('b(i)')}"]
        body += self.create_statement() if self.draw_bool(0.2) and "items" not in selector else []
        body.append(f"b(i) = {self.create_expression(value)}")
        selector = f"({selector})" if self.draw_bool(0.5) else selector
        label = self.create_name("construct") if self.draw_bool(0.2) else ""
        header = f"{label + ': ' if label else ''}associate ({name} => {selector})"
        return ["scalar = a(i)", *format_block(header, body, f"end associate {label}")]

    def allocate_by_assignment(self, derived_type, items):
        targets = ["grown", *(f"{items}(i){path}" for path in derived_type.allocatables * 4)]
        if self.draw_bool(0.3):
            return ["boxed = a(i)", "b(i) = boxed/2"]
        target = self.choice(targets)
        length = self.choice(["2", "mod(i, 3)"])
        return [f"{target} = a(i:i + {length})", f"b(i) = sum({target})/4"]

    def pass_section(self, derived_type, items):
        """Return a call that passes an array section to an explicit-shape dummy, which copies a
        strided section.

        The sections of two iterations never overlap, since gfortran miscompiles such calls when it
        vectorizes them.
        """
        name = self.create_name("scale")
        body = ["real(8), intent(inout) :: values(2)", "values(2) = values(1)/2 + 1"]
        self.procedures += format_block(f"subroutine {name}(values)", body, "end subroutine")
        return [f"call {name}(a({self.choice(['i:i + n:n', '2*i:2*i + 1', 'i + n:i:-n'])}))"]

    def accumulate_leaf(self, derived_type, items):
        return [f"total = total + {self.read_leaf(derived_type, f'{items}(i)')}"]

    def create_statement(self):
        derived_type = self.choice(self.types)
        weights = {
            self.assign_result: 4,
            self.pass_result: 2,
            self.read_item: 3,
            self.reset_item: 4,
            self.copy_item: 2,
            self.create_block: 2,
            self.create_associate: 4,
            self.allocate_by_assignment: 1,
            self.pass_section: 1,
            self.accumulate_leaf: 1,
        }
        (create,) = self.choices(list(weights), list(weights.values()))
        return create(derived_type, f"items_{derived_type.name}")

    def create_loop(self):
        body = [line for _ in range(self.choice([1, 1, 2])) for line in self.create_statement()]
        return [*format_block("do i = 1, n", body, "end do"), "call checksum_all()"]


def create_harness(types):
    """Return the procedures that initialize all arrays of `types` and print their checksum."""
    fill = ["integer :: i", "do i = 1, 2*n + 2", "a(i) = 1 + mod(7*i, 19)/3d0; b(i) = 5d0/i"]
    checksum = ["integer :: i", "real(8) :: s", "s = 0", "do i = 1, 2*n + 2"]
    checksum.append("s = s + (a(i) + 2*b(i))*(1 + mod(i, 5))")
    for derived_type in types:
        item = f"items_{derived_type.name}(i)"
        for number, leaf in enumerate(derived_type.leaves, 2):
            fill.append(f"{item}{leaf} = 1 + mod(i, {number + 5})")
            checksum.append(f"s = s + dble({item}{leaf})*(1 + mod(i, {number}))")
        for path in derived_type.allocatables:
            fill.append(f"if (mod(i, 3) > 0) allocate ({item}{path}(3), source=2d0)")
            checksum.append(f"if (allocated({item}{path})) s = s + sum({item}{path})")
    checksum += ["end do", "print '(z17, i9)', s, action_count"]
    return [
        *format_block("subroutine fill_all()", [*fill, "end do"], "end subroutine"),
        *format_block("subroutine checksum_all()", checksum, "end subroutine"),
    ]


def generate_program(seed):
    """Return the source files of the program for `seed`, in compilation order."""
    generator = ProgramGenerator(seed)
    for _ in range(generator.randint(1, 3)):
        generator.define_type()
    loops = [line for _ in range(generator.randint(2, 3)) for line in generator.create_loop()]
    kernel = ["class(*), intent(inout) :: outcome", "real(8), allocatable :: grown(:), boxed"]
    kernel += ["real(8) :: scalar, total", "integer :: i", "total = 0", *loops]
    kernel += ["select type (outcome)", "type is (real(8))", "outcome = total", "end select"]
    data = [f"integer, parameter :: n = {ELEMENT_COUNT}", "real(8) :: a(2*n + 2), b(2*n + 2)"]
    data += [
        f"type({derived_type.name}) :: items_{derived_type.name}(2*n + 2)"
        for derived_type in generator.types
    ]
    definitions = ["implicit none", "integer :: action_count = 0", *generator.definitions]
    types = format_block(
        "module types", definitions, "contains", *generator.bound_procedures, "end module"
    )
    procedures = [*generator.procedures, *create_harness(generator.types)]
    procedures += format_block("subroutine kernel(outcome)", kernel, "end subroutine")
    main = format_block(
        "module kernels", ["use types", "implicit none", *data], "contains", *procedures
    )
    main += ["end module", "use kernels", "real(8) :: outcome", "call fill_all()"]
    main += ["call kernel(outcome)", "print '(z17)', outcome", "end"]
    files = {"a_types.f90": types, "main.f90": main}
    files = files if generator.draw_bool(0.3) else {"main.f90": types + main}
    return {name: "\n".join([*lines, ""]) for name, lines in files.items()}


if __name__ == "__main__":
    print(*generate_program(int(sys.argv[1])).values(), sep="")
