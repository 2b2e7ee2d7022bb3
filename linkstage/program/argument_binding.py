"""Binding of a call's arguments to the parameters of a callee in another file or language."""

from collections.abc import Callable, Container, Sequence
from itertools import accumulate, islice

from sdfg.ir import build
from sdfg.ir.abi import Argument, DescriptorField, Dummy, PassingMode
from sdfg.ir.expressions import Const, Expr, Index, Memlet, Op, Var
from sdfg.ir.nodes import SDFG, Allocate, Assume, Body, Call, Loop, Node, Tasklet
from sdfg.ir.types import Type


class CallMismatch(Exception):
    """A call that cannot be bound. The message completes "it calls the function, which"."""


class ArgumentBinder:
    """The binding of one call. `written_params` are the parameters through which the callee may
    store.
    """

    def __init__(
        self,
        call: Call,
        callee: SDFG,
        written_params: Container[Var],
        create_var: Callable[[str, Type], Var],
    ) -> None:
        self._call = call
        self._callee = callee
        self._written_params = written_params
        self._create_var = create_var
        self._copy_in: list[Node] = []
        self._copy_out: list[Node] = []
        self._allocations: list[tuple[Var, Expr]] = []
        self._copies: dict[Expr, Var] = {}  # A variable that is passed twice has one address.
        # Tasklets that save values that the call may overwrite.
        self._saved_values: list[Node] = []

    def bind_call(self) -> Body:
        """Return a call with only scalar and pointer arguments, between its copy-in and copy-out
        code. Raise `CallMismatch` if the arguments do not fit the parameters.
        """
        call, callee = self._call, self._callee
        values = (
            self._bind_described_arguments() if call.argument_specs else self._bind_abi_arguments()
        )
        if len(values) != len(callee.params):
            raise CallMismatch(f"takes {len(callee.params)} arguments, but gets {len(values)}")
        result = call.result
        if result and callee.result and callee.result.type is not result.type:
            is_boolean = callee.result.type is Type.BOOL and result.type.is_integer
            if not (is_boolean or _is_register_compatible(callee.result.type, result.type)):
                raise CallMismatch(f"returns {callee.result.type} instead of {result.type}")
            result = self._create_var(callee.shown, callee.result.type)
            assert call.result
            self._copy_out.append(
                Tasklet(call.result, build.cast(result, call.result.type), call.loc)
            )
        elif result and not callee.result:
            raise CallMismatch(f"returns no value instead of {result.type}")
        bound_call = Call(
            callee.name, tuple(values), result, call.loc, call.is_sequenced, variant=call.variant
        )
        body: Body = (*self._copy_in, bound_call, *self._copy_out)
        for pointer, size in self._allocations:
            body = (Allocate(pointer, size, body, call.loc),)
        return (*self._saved_values, *body)

    def _save_value(self, value: Expr, name: str) -> Var:
        """Assign `value` to a new variable called `name` before the call, and return it."""
        self._saved_values.append(
            Tasklet(var := self._create_var(name, value.type), value, self._call.loc)
        )
        return var

    def _bind_abi_arguments(self) -> list[Expr]:
        """Return the parameter values for a call without argument descriptions. Its arguments
        follow the C calling convention, which passes no shapes.
        """
        args, dummies = self._call.args, self._callee.dummies
        values: list[Expr] = []
        for dummy, arg in zip(dummies, args, strict=False):
            first_parameter, *descriptor_fields = dummy.parameters
            name = first_parameter.var.shown
            if dummy.is_deferred or any(
                field.descriptor_field is not DescriptorField.PRESENT for field in descriptor_fields
            ):
                raise CallMismatch(f"takes {name} by array descriptor")
            values += [arg, *[build.cast_to_bool(arg)] * len(descriptor_fields)]
            if descriptor_fields and first_parameter.var.type is not Type.PTR:
                raise CallMismatch(f"takes the optional argument {name} by value")
        extra_args = args[len(dummies) :]
        if len(values) == len(self._callee.params) and all(
            arg.type.is_integer for arg in extra_args
        ):
            extra_args = ()  # Hidden string lengths, which the callee does not declare.
        values += extra_args
        pairs = list(zip(values, self._callee.params, strict=False))
        for value, param in pairs:
            if not _is_register_compatible(value.type, param.type):
                raise CallMismatch(f"takes {param.shown} as {param.type}, but gets {value.type}")
        return [build.cast(value, param.type) for value, param in pairs] + values[len(pairs) :]

    def _bind_described_arguments(self) -> list[Expr]:
        argument_count, dummy_count = len(self._call.argument_specs), len(self._callee.dummies)
        if argument_count != dummy_count:
            raise CallMismatch(f"takes {dummy_count} arguments, but gets {argument_count}")
        remaining_args, values = iter(self._call.args), []
        for argument, dummy in zip(self._call.argument_specs, self._callee.dummies, strict=True):
            components = list(islice(remaining_args, argument.width))
            values += self._bind_argument(argument, components, dummy)
        return values

    def _bind_argument(
        self, argument: Argument, components: list[Expr], dummy: Dummy
    ) -> list[Expr]:
        first_parameter = dummy.parameters[0]
        name = first_parameter.var.shown
        if argument.passing is PassingMode.ABSENT:
            return [build.zero(parameter.var.type) for parameter in dummy.parameters]
        if (
            argument.type is Type.U8
            and argument.passing is not PassingMode.DESCRIPTOR
            and dummy.is_array
        ):
            raise CallMismatch(f"gets a character scalar for the array {name}")
        if first_parameter.var.type is not Type.PTR:
            return [self._bind_by_value(argument, components, first_parameter.var)]
        # An explicit interface may pass C a descriptor or a handle, unless the pointee types match.
        is_c = first_parameter.descriptor_field is DescriptorField.VALUE
        if (
            is_c
            and argument.has_interface
            and not _has_same_pointee_type(argument, components, dummy)
        ):
            raise CallMismatch(f"takes {name} as a pointer to a type other than the argument's")
        shape: list[Expr] = []
        if argument.passing is PassingMode.DESCRIPTOR:
            address, is_present, has_storage, *shape = components
            is_present = build.all_of(
                (is_present, build.TRUE if dummy.is_deferred else has_storage)
            )
        else:
            address = self._copy_to_temporary(argument, components[0], dummy)
            is_present = build.TRUE
        if shape and all(
            parameter.descriptor_field is not DescriptorField.STRIDE
            for parameter in dummy.parameters
        ):
            address = self._make_contiguous(
                address, argument, shape[1::3], shape[2::3], first_parameter.var
            )
        descriptor_values = {
            DescriptorField.LOWER: shape[::3],
            DescriptorField.EXTENT: shape[1::3],
            DescriptorField.STRIDE: shape[2::3],
            DescriptorField.PRESENT: [is_present],
        }
        try:
            return [
                descriptor_values.get(parameter.descriptor_field, [address])[parameter.dimension]
                for parameter in dummy.parameters
            ]
        except IndexError:
            raise CallMismatch(
                f"needs the shape of {name}, which this call does not pass"
            ) from None

    def _bind_by_value(self, argument: Argument, components: list[Expr], param: Var) -> Expr:
        if argument.rank or not (argument.has_interface and argument.type):
            raise CallMismatch(f"takes {param.shown} by value, but gets it by reference")
        value, type = components[0], param.type
        if argument.passing is PassingMode.DESCRIPTOR:
            value = build.memlet(value, (), argument.type)
        value = _convert_zero(value, type)
        is_boolean = Type.BOOL in (value.type, type) and type.is_integer and value.type.is_integer
        if not (is_boolean or _is_register_compatible(value.type, type)):
            raise CallMismatch(f"takes {param.shown} as {type}, but gets {value.type}")
        return build.cast(value, type)

    def _copy_to_temporary(self, argument: Argument, value: Expr, dummy: Dummy) -> Var:
        """Copy the scalar `value`, which has no address, to a temporary, and return a pointer to
        the temporary.
        """
        loc, is_variable = self._call.loc, argument.passing is PassingMode.VARIABLE
        assert argument.type
        type = argument.type
        if not is_variable and dummy.type:
            value = _convert_zero(value, dummy.type)
            type = dummy.type if value.type is Type.BOOL and dummy.type.is_integer else value.type
        param = dummy.parameters[0].var
        if dummy.size > type.size:
            raise CallMismatch(f"takes {dummy.size} bytes as {param.shown}, but gets {type.size}")
        if not (is_variable and (pointer := self._copies.get(value))):
            pointer = self._create_var(param.shown, Type.PTR)
            self._allocations.append((pointer, Const(type.size)))
            self._copy_in.append(Tasklet(Memlet(pointer, (), type), build.cast(value, type), loc))
        if is_variable and isinstance(value, Var):
            self._copies[value] = pointer
            if param in self._written_params:
                load = Memlet(pointer, (), type)
                self._copy_out.append(Tasklet(value, build.cast(load, value.type), loc))
        return pointer

    def _make_contiguous(
        self,
        address: Expr,
        argument: Argument,
        extents: list[Expr],
        strides: list[Expr],
        param: Var,
    ) -> Expr:
        """Return the address of a contiguous array with the elements of the section at `address`.

        gfortran passes a packed copy of a strided section. The more likely case is chosen, and an
        assumption guards that choice.
        """
        loc = self._call.loc
        dense_strides = _compute_dense_strides(argument.size, extents)
        stride_differences = [
            build.sub(stride, dense_stride)
            for stride, dense_stride in zip(strides, dense_strides, strict=False)
            if stride != dense_stride
        ]
        has_expected_stride = isinstance(strides[0], Op) and strides[0].name == "usually"
        is_row = strides[0] != dense_strides[0] and not has_expected_stride
        if not (is_row or any(isinstance(difference, Const) for difference in stride_differences)):
            self._copy_in += (
                Assume(difference, 0, 0, loc, f"argument {param.shown} is contiguous")
                for difference in stride_differences
            )
            return address
        if argument.type is None:
            raise CallMismatch(f"gets a strided section of a derived type as {param.shown}")
        is_dense = build.all_of(
            build.compare("eq", difference, build.ZERO) for difference in stride_differences
        )
        self._copy_in.append(
            Assume(
                build.cast(is_dense, Type.I64),
                0,
                0,
                loc,
                f"argument {param.shown} is a strided section",
            )
        )
        return self._pack_section(address, argument.type, extents, strides, param)

    def _pack_section(
        self, address: Expr, type: Type, extents: list[Expr], strides: list[Expr], param: Var
    ) -> Var:
        """Copy the strided section at `address` to a contiguous buffer, and return the buffer. It
        is copied back if the callee may store through `param`.
        """
        loc, buffer = self._call.loc, self._create_var(param.shown, Type.PTR)
        address = self._save_value(address, param.shown)
        counts = [self._save_value(build.maximum(extent, 0), "extent") for extent in extents]
        dense_strides = _compute_dense_strides(type.size, counts)
        self._allocations.append((buffer, dense_strides[-1]))

        def build_copy_nest(*layouts: tuple[Expr, list[Expr]]) -> Node:
            indices = [self._create_var("element", Type.I64) for _ in extents]
            target, source = (
                Memlet(base, tuple(map(Index, indices, base_strides, strict=False))[::-1], type)
                for base, base_strides in layouts
            )
            node: Node = Tasklet(target, source, loc)
            for index, count in zip(indices, counts, strict=True):
                node = Loop(index, build.ZERO, count, (node,), loc)
            return node

        self._copy_in.append(build_copy_nest((buffer, dense_strides), (address, strides)))
        if param in self._written_params:
            self._copy_out.append(build_copy_nest((address, strides), (buffer, dense_strides)))
        return buffer


def _compute_dense_strides(element_size: int, extents: Sequence[Expr]) -> list[Expr]:
    """Return the byte stride of each dimension of a contiguous array with `extents`, followed by
    its total size.
    """
    factors: list[Expr] = [Const(element_size), *extents]
    return list(accumulate(factors, build.mul))


def _is_register_compatible(argument_type: Type, parameter_type: Type) -> bool:
    """Return whether a register that holds an `argument_type` can be read as a `parameter_type`."""
    are_integers = (
        argument_type.is_integer and parameter_type.is_integer and parameter_type is not Type.BOOL
    )
    return argument_type is parameter_type or (
        are_integers and parameter_type.size <= max(argument_type.size, 4) <= 8
    )


def _convert_zero(value: Expr, type: Type) -> Expr:
    """Return the zero of `type` if `value` is an integer zero of the same size, and otherwise
    `value`. gfortran's dump prints a real zero like an integer.
    """
    is_zero = value == Const(0, value.type) and value.type.size == type.size
    return build.zero(type) if is_zero else value


def _has_same_pointee_type(argument: Argument, components: list[Expr], dummy: Dummy) -> bool:
    if argument.passing is PassingMode.VALUE and dummy.type:
        value_type = _convert_zero(components[0], dummy.type).type
        return value_type is dummy.type or (value_type.is_integer and dummy.type.is_integer)
    types = [type and (type.is_integer, type.is_real) for type in (argument.type, dummy.type)]
    return types[0] == types[1] and argument.size == dummy.size > 0
