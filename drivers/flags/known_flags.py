"""The code-generation flags under which a source is lifted.

A flag is listed if it leaves values, layouts and effects alone, or if the front ends model it. Any
other `-f` or `-m` flag leaves the source to the host compiler. Each entry is a regular expression.
"""

import re
from collections.abc import Sequence
from functools import cache

# After -f or -fno-.
_OPTIMIZATIONS = r"""
aggressive-loop-optimizations align-(functions|jumps|labels|loops)(=.*)? allocation-dce
allow-store-data-races auto-inc-dec bit-tests branch-count-reg caller-saves code-hoisting
combine-stack-adjustments compare-elim conserve-stack cprop-registers crossjumping cse-.* dce dse
defer-pop delete-null-pointer-checks devirtualize.* early-inlining expensive-optimizations ext-dce
finite-loops fold-mem-offsets force-addr forward-propagate function-cse gcse.* graphite.*
guess-branch-probability hoist-adjacent-loads if-conversion2? indirect-inlining inline
inline-(atomics|functions.*|limit.*|small-functions|stringops.*|hint-functions) ipa-.* ira-.*
isolate-erroneous-paths-.* ivopts jump-tables late-combine-instructions lifetime-dse.*
limit-function-alignment live-range-shrinkage
loop-(block|interchange|nest-optimize|optimize|parallelize-all|strip-mine|unroll-and-jam) lra-remat
malloc-dce.* min-function-alignment=.* modulo-sched.* move-loop-.* omit-frame-pointer optimize-.*
partial-inlining peel-loops peephole2? predictive-commoning prefetch-loop-arrays printf-return-value
ree regmove rename-registers reorder-.* rerun-.* (re)?sched.* sel-sched.* selective-scheduling2?
shrink-wrap.* (simd|vect)-cost-model.* split-(ivs-in-unroller|loops|paths|wide-types.*) ssa-.*
stack-reuse=.* stdarg-opt store-merging strength-reduce strict-aliasing thread-jumps
toplevel-reorder tracer tree-.* unconstrained-commons unit-at-a-time unroll-.* unswitch-loops
unsafe-loop-optimizations variable-expansion-in-unroller version-loops-for-strides web
(slp-)?vectorize lto.* fat-lto-objects whole-program use-linker-plugin
"""
_OBJECT_FORMAT = r"""
(pic|PIC|pie|PIE|plt) common (data|function)-sections semantic-interposition visibility.* ident
(asynchronous-)?unwind-tables exceptions dwarf2-cfi-asm tls-model=.* merge-.* keep-.* gnu-unique
zero-initialized-in-bss use-ld=.* random-seed.* record-(gcc-switches|command-line) addrsig
integrated-as direct-access-external-data stack-protector.* stack-clash-protection stack-check.*
cf-protection.* zero-call-used-regs=.* patchable-function-entry=.* strict-flex-arrays.*
zero-init-padding-bits=.* trampolines link-libatomic plugin(=|-arg-)(gcc-)?annobin.*
"""
_DIAGNOSTICS = r"""
diagnostics-.* (color|caret)-diagnostics message-length=.* max-errors=.* error-limit=.* show-.*
analyzer.* opt-info.* dump-(tree|rtl|ipa|passes|noaddr|unnumbered).* stack-usage callgraph-info.*
(time|mem)-report.* time-trace.* verbose-asm save-optimization-record checking.* permissive
(debug|file|macro|profile)-prefix-map=.* canon-prefix-map debug-(types-section|default-version=.*)
eliminate-unused-debug-.* var-tracking.* standalone-debug limit-debug-info working-directory
track-macro-expansion.* tabstop=.* pch-.* preprocessed
"""
_ARITHMETIC = r"""
fast-math unsafe-math-optimizations associative-math reciprocal-math finite-math-only signed-zeros
trapping-math math-errno rounding-math fp-contract=.* fp-int-builtin-inexact
excess-precision=(fast|standard) wrapv(-pointer)? strict-overflow honor-(nans|infinities)
fp-model=(precise|fast) openmp(=lib.*)? builtin(-.*)?
"""
_C_ONLY = r"""
(un)?signed-(char|bitfields) short-(enums|wchar) ms-extensions gnu89-inline asm hosted openmp-simd
input-charset=.* exec-charset=(UTF|utf)-8 dollars-in-identifiers extended-identifiers
lax-vector-conversions
"""
_FORTRAN_ONLY = r"""
(fixed|free)-form (fixed|free)-line-length-.* pad-source d-lines-as-.* backslash dollar-ok
allow-(argument-mismatch|invalid-boz|leading-underscore) all-intrinsics implicit-none module-private
max-(array-constructor|identifier-length|stack-var-size|subrecord-length)=.* range-check
cray-pointer default-(double|integer|real)-8 automatic recursive stack-arrays underscoring
second-underscore
align-commons backtrace dump-core convert=.* record-marker=.* fpe-summary=.* fpe-trap=(none)?
check=(no-[\w-]+,?)+ coarray=(none|single) protect-parens frontend-(optimize|loop-interchange)
external-blas (blas|inline)-matmul-limit=.* inline-(arg-packing|intrinsics.*) tail-call-workaround.*
init-(local-zero|derived|real=zero|integer=0|logical=false|character=.*) short-enums whole-file
dec-(blank-format-item|char-conversions|format-defaults|include|intrinsic-ints|math)
intrinsic-modules-path.* pre-include=.*
"""
# These restore a default whose opposite is not modelled.
_DEFAULTS = r"""
no-(sanitize.*|trapv|signaling-nans|float-store|single-precision-constant|non-call-exceptions)
no-(pack-(struct|derived)|profile-.*|test-coverage|instrument-functions|openacc|openmp-simd|lto)
no-(bounds-check|f2c|repack-arrays|aggressive-function-elimination) sign-zero realloc-lhs
sanitize-(recover|trap).* profile-(update=.*|correction|abs-path)
"""
# After -m or -mno-.
_MACHINE = r"""
64 (arch|tune|cpu)=.* cmodel=(small|medium|large) large-data-threshold=.* fpmath=sse abi=(sysv|lp64)
mmx s?sse.* avx.* evex512 fma4? xop f16c bmi2? abm adx lzcnt popcnt tbm movbe crc32 cx16 sahf aes
vaes v?pclmul.* sha.* gfni rdrnd rdseed prfchw fxsr xsave.* fsgsbase clflushopt clwb rtm hle amx-.*
apx.* shstk prefer-(vector-width=.*|avx128) vzeroupper gather scatter tune-ctrl=.* recip.* ieee-fp
omit-leaf-frame-pointer red-zone stackrealign (preferred|incoming)-stack-boundary=.* tls-dialect=.*
accumulate-outgoing-args align-data=.* inline-all-stringops (memcpy|memset|stringop)-strategy=.*
(indirect-branch|function-return|harden-sls|branch-protection).* branches-within-32B-boundaries
direct-extern-access little-endian outline-atomics sve-vector-bits=.* fix-cortex-.*
"""
# Flags that are checked although they start with neither -f nor -m.
_OTHER_UNMODELLED = re.compile(r"-pg?|--?coverage|-gsplit-dwarf.*|-traditional.*")
_TAKES_PATH_OR_MACRO = ("-o", "-D", "-U", "-I", "-dumpbase", "-dumpdir", "-Xlinker", "-Xassembler")


@cache
def _compile_known_pattern(language: str) -> re.Pattern[str]:
    specific = _C_ONLY if language == "c" else _FORTRAN_ONLY
    options = (_OPTIMIZATIONS + _OBJECT_FORMAT + _DIAGNOSTICS + _ARITHMETIC + specific).split()
    defaults = _DEFAULTS.split() + (["no-cx-.*"] if language == "c" else [])
    return re.compile(
        f"-f(no-)?({'|'.join(options)})|-f({'|'.join(defaults)})"
        f"|-m(no-)?({'|'.join(_MACHINE.split())})"
    )


def find_unknown_flag(flags: Sequence[str], language: str) -> str | None:
    """Return the first of `flags` that is not known for `language`, which is "c" or "f95"."""
    known_pattern = _compile_known_pattern(language)
    # gcc passes the other language's flags on, and then ignores them with a warning.
    ignored = _FORTRAN_ONLY if language == "c" else _C_ONLY.replace("openmp-simd", "")
    for previous, flag in zip(("", *flags), flags, strict=False):
        if previous in _TAKES_PATH_OR_MACRO:
            continue
        if _OTHER_UNMODELLED.fullmatch(flag):
            return flag
        is_known = not flag.startswith(("-f", "-m")) or known_pattern.fullmatch(flag)
        if not (is_known or re.fullmatch(f"-f(no-)?({'|'.join(ignored.split())})", flag)):
            return flag
    return None
