"""Whether generated code may differ from a reference build in the last bits of its results."""

from sdfg.ir.expressions import Op, OpFlags
from sdfg.ir.operations import MATH, NAN_PROPAGATING
from sdfg.ir.walk import find_operations
from sdfg.passes.core.region import Region


def allows_inexact_results(region: Region, *, reference_has_vector_math: bool) -> bool:
    """Return whether the user's flags or the target let `region` round unlike the reference.

    With `reference_has_vector_math`, the reference is the host compiler's code, whose variant of a
    vector math function `OpFlags.HOST_VARIANT` reproduces. Otherwise it calls only scalar libm.
    """
    has_device_math = region.settings.target.allows_inexact_math

    def is_inexact(op: Op) -> bool:
        is_reproduced = reference_has_vector_math and OpFlags.HOST_VARIANT in op.flags
        return (
            bool(op.flags & (OpFlags.CONTRACT | OpFlags.REASSOCIATE))
            or (OpFlags.VECTOR_MATH in op.flags and not is_reproduced)
            or op.name in NAN_PROPAGATING.values()
            or (has_device_math and op.name in MATH and MATH[op.name].is_costly)
        )

    return any(is_inexact(op) for op in find_operations(region.body) if op.type.is_floating)
