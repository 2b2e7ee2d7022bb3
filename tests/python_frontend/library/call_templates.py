"""Call templates for each function in the library table, used by test_library_table.py.

`a`, `b` and `out` are arrays of one shape, `v` has the length of their last axis, `m` is a square
matrix of that size, `i` holds indices, `x` and `y` are scalars, and `n` is a small Python integer.
"""

import math

import numpy as np

from sdfg.python_frontend.arrays.ufunc_scalars import OPERATIONS
from sdfg.python_frontend.library import decompositions, dispatch, ufuncs

OPTIONS = {
    "axis": ["0", "-1", "1"],
    "axes": ["None", "0", "-1", "1", "(0, -1)", "()"],
    "axis_or_none": ["None", "0", "-1"],
    "keep": ["False", "True"],
    "dtype": ["np.float64", "np.float32", "np.int64", "np.int8", "np.uint32", "bool", "complex"],
    "order": ["'C'", "'F'"],
    "offset": ["0", "1", "-2", "n"],
    "operand": ["b", "b", "v", "x", "2", "b.T.copy().T"],
    "source": ["a", "a", "a", "a.T", "(a + b)", "(a.T * b.T)", "x"],
    "binary": ["add", "multiply", "maximum", "fmin", "subtract", "logical_or", "bitwise_xor"],
}
# Untested, since SciPy is not a dependency. They share `np.cbrt`'s code.
_SCIPY_UFUNCS = ("erf", "erfc")


def _expand_templates(names, *templates):
    return {
        name: [template.replace("F(", f"{name}(") for template in templates]
        for name in names.split()
    }


def _expand_function_and_method(names, *templates):
    """Return `templates` as calls of `np.name(array, ...)` and of `array.name(...)`, for each of
    `names`.
    """
    calls = {}
    for name in names.split():
        calls[f"np.{name}"] = [f"np.{name}({{source}}, {arguments})" for arguments in templates]
        calls[f".{name}"] = [f"a.{name}({arguments})" for arguments in templates]
    return calls


def _list_ufunc_calls(name):
    first, rest = "{source}", "" if getattr(np, name).nin == 1 else ", {operand}"
    options = ("", "", "", ", out=out", ", dtype={dtype}")
    return [f"np.{name}({first}{rest}{option})" for option in options]


_OPERATORS = ["+", "-", "*", "/", "//", "%", "**", "<<", ">>", "&", "|", "^", "<", "==", ">="]
_REDUCTION_ARGUMENTS = ("", "{axes}", "{axes}, keepdims={keep}", "0, out=out[0]")
_UNARY_MATH = (
    "sqrt log log2 log10 asin acos log1p acosh atanh exp exp2 expm1 sin cos tan atan sinh cosh "
    "tanh asinh cbrt erf erfc gamma fabs isnan isinf isfinite degrees radians trunc floor ceil"
)

CALLS = {
    **{f"np.{x}": _list_ufunc_calls(x) for x in OPERATIONS if x not in _SCIPY_UFUNCS},
    **{f"operator {x}": [f"x {x} y", f"x {x} n", f"a {x} {{operand}}"] for x in _OPERATORS},
    "ufunc.outer": ["np.{binary}.outer(a, v)", "np.{binary}.outer(v, x)"],
    "ufunc.at": ["np.{binary}.at(out, i, x)", "np.{binary}.at(out, i, b[i])"],
    "ufunc.reduce": ["np.{binary}.reduce(a, {axes})", "np.{binary}.reduce(a, 0, out=out[0])"],
    "ufunc.accumulate": ["np.{binary}.accumulate(a, {axis})", "np.{binary}.accumulate(a, out=out)"],
    **_expand_function_and_method(
        "sum prod", *_REDUCTION_ARGUMENTS, "{axes}, {dtype}", "{axes}, initial=x"
    ),
    **_expand_function_and_method("max min", *_REDUCTION_ARGUMENTS, "{axes}, initial=x"),
    **_expand_function_and_method("any all", *_REDUCTION_ARGUMENTS),
    **_expand_function_and_method("mean", *_REDUCTION_ARGUMENTS, "{axes}, {dtype}"),
    **_expand_function_and_method(
        "var std", *_REDUCTION_ARGUMENTS, "{axes}, ddof=n", "dtype=np.float64"
    ),
    **_expand_function_and_method("argmax argmin", "", "{axis}", "{axis_or_none}, keepdims={keep}"),
    **_expand_function_and_method(
        "cumsum cumprod", "", "{axis}", "{axis}, {dtype}", "{axis}, out=out"
    ),
    **_expand_function_and_method("trace diagonal", "", "{offset}"),
    **_expand_function_and_method("transpose", "", "(1, 0)", "(2, 0, 1)"),
    **_expand_function_and_method("swapaxes", "0, {axis}"),
    **_expand_function_and_method("squeeze", "", "{axis}"),
    **_expand_function_and_method("ravel nonzero", ""),
    **_expand_function_and_method("reshape", "-1", "(2, -1)", "a.shape[::-1]", "(1, *a.shape)"),
    **_expand_function_and_method("repeat", "n", "2, {axis}"),
    **_expand_function_and_method("take", "i", "i, {axis}", "n, {axis}", "[0, -1], {axis}"),
    **_expand_function_and_method("clip", "x, y", "{operand}, None", "n, 300", "-1, 2, out=out"),
    **_expand_function_and_method("round", "", "1", "-1"),
    **_expand_function_and_method("dot", "v", "m", "x", "b.T"),
    "np.searchsorted": ["np.searchsorted(np.arange(-2, 4), {source}, 'right')"],
    ".searchsorted": ["np.arange(4.0).searchsorted({source})"],
    **_expand_templates("np.amax np.amin np.ptp np.count_nonzero", "F(a, {axes}, keepdims={keep})"),
    **_expand_templates("np.real np.imag np.shape np.size np.ndim np.copy np.angle", "F({source})"),
    **_expand_templates("np.flipud np.fliplr np.around np.cov np.permute_dims", "F({source})"),
    **_expand_templates("np.zeros np.ones", "F(a.shape, {dtype}, {order})", "F(n)", "F(abs(i))"),
    **_expand_templates(
        "np.empty np.ndarray", "np.isnan(F(a.shape, {dtype}, order={order})) & False"
    ),
    **_expand_templates("np.zeros_like np.ones_like", "F({source})", "F(a, {dtype}, shape=(2, n))"),
    "np.empty_like": ["np.zeros_like(np.empty_like({source}, {dtype}))"],
    "np.full": ["np.full(a.shape, {operand}, order={order})", "np.full(n, x, {dtype})"],
    "np.full_like": ["np.full_like({source}, {operand})", "np.full_like(a, x, {dtype})"],
    **_expand_templates(
        "np.array np.asarray np.asanyarray np.ascontiguousarray",
        *("F({source})", "F({source}, {dtype})", "F([x, y])", "F([x, n], {dtype})", "F((v, v))"),
    ),
    ".astype": ["a.astype({dtype})", "a.astype({dtype}, copy=False)"],
    ".copy": ["a.copy()", "a.copy({order})", "a.copy('K')"],
    ".flatten": ["a.flatten()"],
    ".item": ["v[:1].item()", "a.item()"],
    ".fill": ["out.fill(x)"],
    ".conj": ["a.conj()"],
    ".conjugate": ["a.conjugate()", "x.conjugate()"],
    "np.eye": ["np.eye(n, 3, {offset}, {dtype})"],
    "np.identity": ["np.identity(n, {dtype})"],
    "np.arange": ["np.arange(n)", "np.arange(-2, 7, n, {dtype})", "np.arange(0.1, n, 0.3)"],
    "np.linspace": ["np.linspace(x, y, n)", "np.linspace(x, 9, 5, {keep}, dtype={dtype})"],
    "np.mgrid": ["np.mgrid[0:n, 1:3] * 2", "np.mgrid[0:n:0.3, :2]", "np.mgrid[1:n]"],
    "np.ogrid": ["np.ogrid[0:n, 1:3]", "np.ogrid[0.5:n, :2]"],
    "np.meshgrid": ["np.meshgrid(v, i)", "np.meshgrid(v, i, a, indexing='ij')"],
    "np.moveaxis": ["np.moveaxis(a, 0, {axis})", "np.moveaxis(a, (0, 1), (-1, 0))"],
    "np.expand_dims": ["np.expand_dims({source}, {axis})", "np.expand_dims(a, (0, -1))"],
    "np.flip": ["np.flip({source}, {axes})"],
    "np.broadcast_to": ["np.broadcast_to({operand}, a.shape)", "np.broadcast_to(a, (2, *a.shape))"],
    "np.diag": ["np.diag({source}, {offset})", "np.diag(v, {offset})"],
    "np.fill_diagonal": ["np.fill_diagonal(out, {operand})", "np.fill_diagonal(out, i)"],
    **_expand_templates("np.triu np.tril", "F({source}, {offset})"),
    **_expand_templates("np.concatenate np.concat", "F((a, {operand}), {axis_or_none})"),
    "np.stack": ["np.stack((a, b), {axis})", "np.stack([x, y])"],
    **_expand_templates("np.hstack np.vstack np.column_stack", "F((a, {operand}))"),
    "np.roll": ["np.roll({source}, n, {axes})", "np.roll(a, i[:2], (0, -1))", "np.roll(a, (1, 2))"],
    "np.tile": ["np.tile({source}, n)", "np.tile(a, (2, n))"],
    "np.diff": ["np.diff({source}, {offset}, {axis})"],
    "np.where": ["np.where(a, {operand}, {operand})", "np.where({source})"],
    "np.copyto": ["np.copyto(out, {operand})"],
    "np.matmul": ["a @ v", "a @ m", "np.matmul(v, m)", "np.matmul(a, m, out=out)", "a @ b.mT"],
    "np.tensordot": [
        "np.tensordot(a, m, 1)",
        "np.tensordot(a, b, a.ndim)",
        "np.tensordot(a, v, 0)",
    ],
    **_expand_templates("np.inner np.vdot np.outer", "F({source}, {operand})"),
    "np.einsum": [
        *("np.einsum('...i,i', a, v)", "np.einsum('ii->i', m)", "np.einsum('...i->...', a)"),
        *("np.einsum('ii', m)", "np.einsum('i,ij,j', v, m, v)", "np.einsum('...', a)"),
    ],
    "np.average": ["np.average(a, {axes}, b)", "np.average(a, -1, v, keepdims={keep})"],
    **_expand_templates(
        "np.isclose np.allclose", "F({source}, {operand}, atol=2)", "F(a, b, equal_nan={keep})"
    ),
    "np.cross": ["np.cross(a[..., :3], v[:3])"],
    "np.linalg.norm": [
        f"np.linalg.norm(a, {order}, {{axes}}, {{keep}})"
        for order in ("None", "1", "2", "3", "0", "-1", "np.inf", "-np.inf", "'fro'")
    ],
    "np.linalg.solve": ["np.linalg.solve(m, v)", "np.linalg.solve(m, a.mT)"],
    "np.linalg.inv": ["np.linalg.inv(m)", "np.linalg.inv(np.stack((m, m.T)))"],
    "np.linalg.cholesky": ["np.linalg.cholesky(m + np.eye(len(m), dtype=m.dtype) * 99)"],
    "np.histogram": [
        *("np.histogram(a, n)", "np.histogram(a, 4, (-2, 3), weights=b)"),
        "np.histogram(a, np.array([-2, 0, 0.5, 3]))",
    ],
    "np.bincount": ["np.bincount(abs(i), minlength=n)", "np.bincount(abs(i), v[i])"],
    **_expand_templates(" ".join(f"math.{name}" for name in _UNARY_MATH.split()), "F(x)"),
    **_expand_templates("math.atan2 math.hypot math.copysign math.fmod math.pow", "F(x, y)"),
    **_expand_templates("abs bool float int round complex", "F(x)"),
    **_expand_templates("pow divmod", "F(x, y)", "F(a, x)"),
    **_expand_templates(
        "max min", "F(x, y)", "F(v)", "F(x, 1, y, 0.5)", "F(0, x) * 3", "F((n, x)) + a"
    ),
    **_expand_templates("any all", "F(v) + F(v)", "F((x, y))"),
    "sum": ["sum(a)", "sum(v, x)", "sum((x, 0.1, y, 1e16))", "sum(x * k / 7 for k in range(9))"],
    "len": ["len(a)", "len(range(n))"],
    "range": ["[k for k in range(n, -2, -1)]"],
    "enumerate": ["[pair for pair in enumerate(v, n)]"],
    "zip": ["[pair for pair in zip(v, (x, y, n))]"],
    "reversed": ["[row for row in reversed(a)]"],
    **_expand_templates("tuple list", "F((x, n))"),
    "slice": ["a[slice(n, None, -1)]"],
    "isinstance": ["isinstance(x, float), isinstance(x + y, int), isinstance(a, np.ndarray)"],
    "indexing": ["a[i]", "a[..., i]", "a[b > 0]", "a[i, None, ::-1]", "a[n]", "x in a"],
}


def get_entry_name(function):
    if function is np.ndarray or getattr(np, function.__name__, None) is function:
        return f"np.{function.__name__}"
    if getattr(np.linalg, function.__name__, None) is function:
        return f"np.linalg.{function.__name__}"
    is_math = getattr(math, function.__name__, None) is function
    return f"math.{function.__name__}" if is_math else function.__name__


def list_table_entries():
    """Return the names of all functions and methods that the library implements."""
    decomposed_functions = (
        function
        for function, implementation in decompositions.FUNCTIONS.items()
        if function is not implementation
    )
    return {
        *map(get_entry_name, (*dispatch.FUNCTIONS, *decomposed_functions)),
        *(f".{name}" for name in (*dispatch.METHODS, *decompositions.METHODS)),
        *(f"np.{name}" for name in OPERATIONS if name not in _SCIPY_UFUNCS),
        *(f"ufunc.{name}" for name in ufuncs.METHODS),
    }
