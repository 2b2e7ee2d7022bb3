"""`sdfg profile`: the time that a run spends in each region, and its rates relative to the
machine's peaks.
"""

import ctypes
import json
import platform
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from importlib.resources import files
from pathlib import Path

from sdfg.ir.serialize import serialize_value
from sdfg.linkstage.api import shared_libraries
from sdfg.linkstage.results import report
from sdfg.linkstage.support.cache import compute_digest
from sdfg.linkstage.support.options import UsageError
from sdfg.linkstage.targets.registry import has_device_memory, is_default_target
from sdfg.linkstage.toolchain.compile_sources import COMMON_FLAGS, Source
from sdfg.linkstage.toolchain.host_compiler import get_vector_bytes
from sdfg.tools import replan, run_program
from sdfg.tools.profile.hotspots import count_hotspot_samples

MAX_HOTSPOTS, MAX_LOOPS, MIN_SHARE = 10, 4, 0.005
MAX_BYTES = 64 << 20


@dataclass(frozen=True)
class PeakRates:
    threads: int
    gflops: float  # In double precision, with fused multiply-add.
    gbytes: float  # Memory bandwidth.


@dataclass(frozen=True)
class RegionProfile:
    region: str
    target: str
    runs: int
    fallbacks: int
    seconds: float
    gflops: float  # 0 if the trip counts are data-dependent.
    gbytes: float
    failed_guards: dict[str, int]


@dataclass(frozen=True)
class UnoptimizedHotspot:
    share: float  # The fraction of CPU time.
    is_exact: bool
    loops: list[str]


@dataclass(frozen=True)
class Profile:
    status: int
    seconds: float
    limits: PeakRates
    regions: list[RegionProfile]
    left_alone: list[UnoptimizedHotspot]


def profile_command(command: Sequence[str]) -> Profile:
    run_program.find_program(command)
    with tempfile.TemporaryDirectory(prefix="sdfg-") as directory_name:
        directory = Path(directory_name)
        sampler, stats_path = directory / "sampler.so", directory / "stats.json"
        source = Source("", (files(__package__) / "sampler.c").read_text(), (*COMMON_FLAGS, "-O2"))
        sampler.write_bytes(
            shared_libraries.build_shared_library([source], directory, "-ldl", "-lrt")
        )
        environment = run_program.prepare_environment(stats_path, sampler) | {
            "SDFG_PROFILING": directory_name
        }
        start_time = time.perf_counter()
        status = subprocess.run(command, env=environment).returncode
        seconds = time.perf_counter() - start_time
        entries, (hotspots, sample_count) = (
            run_program.read_statistics(stats_path),
            count_hotspot_samples(directory),
        )
    regions = [
        RegionProfile(
            *(x["region"], x["target"], x["runs"], x["fallbacks"], x["seconds"]),
            x.get("flops", 0) / 1e9 / (x["seconds"] or 1),
            x.get("bytes", 0) / 1e9 / (x["seconds"] or 1),
            dict(x.get("failed_guards", ())),
        )
        for x in sorted(entries, key=lambda x: -x["seconds"])
        if x["runs"] or x["fallbacks"]
    ]
    unoptimized = [
        UnoptimizedHotspot(
            count / sample_count,
            hotspot.is_exact,
            [report.format_headline(x) for x in hotspot.loops],
        )
        for hotspot, count in hotspots.most_common(MAX_HOTSPOTS)
        if count >= MIN_SHARE * sample_count
    ]
    return Profile(status, seconds, _measure_peak_rates(), regions, unoptimized)


def _measure_peak_rates() -> PeakRates:
    """Measure the peak floating-point rate and memory bandwidth. The result is cached for each
    machine and thread count.
    """
    toolchain = shared_libraries.find_native_toolchain()
    flags = (*COMMON_FLAGS, "-O3", "-ffp-contract=fast", *toolchain.arch_flags)
    flags += (f"-DVECTOR_BYTES={get_vector_bytes(toolchain.macros)}",)
    source = Source("", (files(__package__) / "peak_rates.c").read_text(), flags)
    library = shared_libraries.load_sources([source])
    thread_count = library.sdfg_threads()
    with replan.open_cache() as cache:
        cache_key = compute_digest(source, toolchain, thread_count, platform.node()) + ".limits"
        if (peak_rates := cache.load_value(cache_key, PeakRates)) is None:
            library.sdfg_measure_peak_flops.restype = (
                library.sdfg_measure_peak_bandwidth.restype
            ) = ctypes.c_double
            peak_rates = PeakRates(
                thread_count,
                library.sdfg_measure_peak_flops() / 1e9,
                library.sdfg_measure_peak_bandwidth() / 1e9,
            )
            cache.write_entry(cache_key, serialize_value(peak_rates))
    return peak_rates


def serialize_profile(profile: Profile) -> bytes:
    return json.dumps(asdict(profile), indent=2).encode() + b"\n"


def read_profile(path: Path) -> Profile:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ValueError(f"the file is larger than {MAX_BYTES >> 20} MiB")
        data = json.loads(path.read_bytes())
        regions = [RegionProfile(**entry) for entry in data["regions"]]
        unoptimized = [UnoptimizedHotspot(**entry) for entry in data["left_alone"]]
        return Profile(
            data["status"], data["seconds"], PeakRates(**data["limits"]), regions, unoptimized
        )
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        raise UsageError(f"{path}: not a profile from `sdfg profile -o`: {error}") from None


def format_profile(profile: Profile) -> Iterator[str]:
    peak_rates = profile.limits
    yield (
        f"The run took {profile.seconds:.3f} s. This machine's {peak_rates.threads} threads reach"
        f" {peak_rates.gflops:.1f} GFLOP/s, and {peak_rates.gbytes:.1f} GB/s from memory."
    )
    yield ""

    def format_rate(value: float, peak: float, target: str) -> str:
        share = f"{value / peak:.0%}" if value and peak and not has_device_memory(target) else ""
        return f"{f'{value:.1f}' if value else '-':>8} {share:>6}"

    names = [
        region.region + ("" if is_default_target(region.target) else f" ({region.target})")
        for region in profile.regions
    ]
    width = max(map(len, ["region", *names]))
    if profile.regions:
        yield f"{'region':{width}}  seconds  share     runs  GFLOP/s   peak     GB/s   peak"
    else:
        yield "No generated code ran."
    for name, region in zip(names, profile.regions, strict=True):
        rates = (
            f"{format_rate(region.gflops, peak_rates.gflops, region.target)}"
            f" {format_rate(region.gbytes, peak_rates.gbytes, region.target)}"
        )
        share = region.seconds / profile.seconds
        yield f"{name:{width}} {region.seconds:8.3f} {share:6.0%} {region.runs:8} {rates}".rstrip()
        for guard, count in sorted(region.failed_guards.items(), key=lambda item: -item[1]):
            yield f"  guard failed {count} time{'s' if count > 1 else ''}: {guard}"
    if profile.left_alone:
        yield from ("", "The hottest unoptimized loops, by share of CPU time:")
    for hotspot in profile.left_alone:
        for index, line in enumerate(hotspot.loops[:MAX_LOOPS]):
            yield f"{'or' if index else f'{hotspot.share:.0%}':>5}  {line}"
    if not all(hotspot.is_exact for hotspot in profile.left_alone):
        yield "Without -g, a sample identifies only its function, which may have inlined others."
