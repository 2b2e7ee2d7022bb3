"""Random iteration ranges, and the equivalent C loop forms over them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from .model import (
    INT,
    LONG,
    Counter,
    KernelBuilder,
    Lines,
    Lvalue,
    Scope,
    add_offset,
    format_block,
    format_control_statement,
)

Body = Callable[[Scope], Lines]
COUNTER_TYPES = {"int": 14, "long": 2, "unsigned": 2, "size_t": 2, "short": 1}


@dataclass(frozen=True)
class Span:
    """The half-open range from `start` to `end + offset`. Both expressions are signed and
    non-negative.
    """

    start: str
    end: str
    offset: int
    low: int
    size: str
    top: int

    def format_stop(self, extra: int = 0) -> str:
        return add_offset(self.end, self.offset + extra)


def create_full_span(kernel: KernelBuilder, size: str, low: int = 0, offset: int = 0) -> Span:
    return Span(str(low), kernel.size_texts[size], offset, low, size, offset - 1)


def create_lower_span(outer: Counter, is_inclusive: bool = False) -> Span:
    return Span("0", outer.signed_text, int(is_inclusive), 0, outer.size, outer.top)


def create_upper_span(kernel: KernelBuilder, outer: Counter, is_inclusive: bool = False) -> Span:
    gap = int(not is_inclusive)
    return replace(
        create_full_span(kernel, outer.size),
        start=add_offset(outer.signed_text, gap),
        low=outer.low + gap,
    )


def generate_span(kernel: KernelBuilder, scope: Scope) -> Span:
    size = kernel.pick_size()
    if not scope.counters or kernel.draw_bool(0.7):
        return create_full_span(
            kernel,
            size,
            kernel.pick_option(0, 0, 0, 1, 1, 2),
            kernel.pick_option(0, 0, 0, 0, -1, -1, -2, 1),
        )
    outer, end = kernel.pick_option(*scope.counters), kernel.size_texts[size]
    band = replace(
        create_full_span(kernel, size),
        end=f"MIN({outer.signed_text} + {kernel.pick_option(1, 3, 9)}, {end})",
    )
    return kernel.pick_option(
        create_lower_span(outer, kernel.draw_bool(0.5)),
        create_upper_span(kernel, outer, kernel.draw_bool(0.5)),
        band,
        replace(band, start=f"MAX({outer.signed_text} - {kernel.pick_option(1, 4)}, 0)"),
        replace(band, end=f"MIN({kernel.qualify_name('idx')}[{outer.name}], {end})"),
    )


def generate_loop(
    kernel: KernelBuilder, scope: Scope, span: Span, body: Body, step_mode: str = "any"
) -> Lines:
    """Return a loop over `span` with the statements of `body`, in a random syntactic form.

    `step_mode` is `any`, `unit` (every index, in either direction), `up` or `down`.
    """
    step = {
        "any": kernel.pick_weighted({"1": 20, "-1": 4, "2": 2, "3": 1, "-2": 1, "step": 1}),
        "unit": kernel.pick_weighted({"1": 6, "-1": 1}),
        "up": "1",
        "down": "-1",
    }[step_mode]
    form = kernel.pick_weighted({"for": 10, "while": 1, "do": 1})
    counter, declarator = _create_counter(kernel, scope, span, is_descending=step.startswith("-"))
    trip_bounds = (*scope.trip_bounds, span.size)
    # In the other forms, `continue` would skip the increment.
    lines = body(Scope((*scope.counters, counter), trip_bounds, scope.lvalues, form == "for"))
    kernel.statement_counts.append(
        (trip_bounds, sum(1 + len(line) // 100 for line in lines if ";" in line))
    )
    generate_control = (
        _generate_descending_control if step.startswith("-") else _generate_ascending_control
    )
    initial_value, condition, increment = generate_control(kernel, counter, span, step)
    text = _format_loop(form, f"{declarator} = {initial_value}", condition, increment, lines)
    if form == "do" or ("!=" in condition and (span.start != "0" or span.offset < 0)):
        return format_block(f"if ({span.start} < {span.format_stop()})", text)
    return text


def generate_nest(
    kernel: KernelBuilder, scope: Scope, spans: Sequence[Span], body: Body, step_mode: str = "unit"
) -> Lines:
    if not spans:
        return body(scope)
    return generate_loop(
        kernel,
        scope,
        spans[0],
        lambda inner_scope: generate_nest(kernel, inner_scope, spans[1:], body, step_mode),
        step_mode,
    )


def _create_counter(
    kernel: KernelBuilder, scope: Scope, span: Span, is_descending: bool
) -> tuple[Counter, str]:
    c_type = kernel.pick_weighted(COUNTER_TYPES)
    if is_descending and c_type in ("unsigned", "size_t") and span.offset < 0:
        c_type = "int"
    name = "ijkl"[len(scope.counters)]
    declaration_scope = kernel.pick_weighted({"header": 12, "function": 5, "global": 1})
    if declaration_scope == "global" and c_type in ("int", "long"):
        name = kernel.qualify_name(kernel.create_name(name))
        kernel.globals.append(Lvalue(name, INT if c_type == "int" else LONG))
    elif declaration_scope == "function":
        name = f"{name}_{c_type.removesuffix('_t')}"
        _declare_counter(kernel, name, c_type)
    declarator = f"{c_type} {name}" if len(name) == 1 else name
    return Counter(name, c_type, span.low, span.size, span.top), declarator


def _declare_counter(kernel: KernelBuilder, name: str, c_type: str) -> None:
    if name in kernel.locals:
        return
    is_live_out = kernel.draw_bool(0.4)
    kernel.locals[name] = f"{c_type} {name}{' = 99' if is_live_out else ''};"
    if is_live_out:
        kernel.results.append(Lvalue(name, LONG))


def _generate_ascending_control(
    kernel: KernelBuilder, counter: Counter, span: Span, step: str
) -> tuple[str, str, str]:
    i = counter.name
    relation = kernel.pick_weighted({"<": 10, "<=": 3, ">": 1, "!=": 2 if step == "1" else 0})
    left, offset = i, span.offset - (relation == "<=")
    if offset < 0 and counter.signed_text != i and relation != "!=":
        # A negative bound would wrap to a large unsigned value.
        left, offset = add_offset(i, -offset), 0
    right = add_offset(span.end, offset)
    condition = f"{right} > {left}" if relation == ">" else f"{left} {relation} {right}"
    increments = [f"{i} += {step}", f"{i} = {i} + {step}"]
    if step == "1":
        increments += [f"{i}++", f"++{i}"] * 3
    return span.start, condition, kernel.pick_option(*increments)


def _generate_descending_control(
    kernel: KernelBuilder, counter: Counter, span: Span, step: str
) -> tuple[str, str, str]:
    i = counter.name
    if counter.signed_text != i:
        return span.format_stop(), f"{i}-- > {span.start}", ""
    exclusive_bound = add_offset(span.start, -1)
    conditions = {
        f"{i} >= {span.start}": 4,
        f"{i} > {exclusive_bound}": 2,
        f"{i} != {exclusive_bound}": step == "-1",
    }
    decrement = kernel.pick_option(f"{i}--", f"--{i}", f"{i} -= 1") if step == "-1" else f"{i} -= 2"
    return span.format_stop(-1), kernel.pick_weighted(conditions), decrement


def _format_loop(form: str, initializer: str, condition: str, increment: str, body: Lines) -> Lines:
    if form == "for" or not increment:
        return format_control_statement(f"for ({initializer}; {condition}; {increment})", body)
    body = [*body, f"{increment};"]
    if form == "while":
        return format_block("", [f"{initializer};", *format_block(f"while ({condition})", body)])
    return format_block(
        "", [f"{initializer};", *format_block("do", body, f" while ({condition});")]
    )
