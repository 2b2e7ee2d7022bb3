"""Measure how the time and the memory of a link grow with the number of objects.

Each file has a point function, and a loop that calls the point function of the file before.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

SDFG_CC = str(Path(sys.executable).with_name("sdfg-cc"))
PART = """\
double point{before}(double);
double point{number}(double x) {{ return x > {number} ? x * x : x + {constant}; }}
void part{number}(int n, double *x) {{ for (int i = 0; i < n; i++) x[i] = point{before}(x[i]); }}
"""


def compile_file(name: str, text: str) -> str:
    Path(name + ".c").write_text(text)
    subprocess.run([SDFG_CC, "-O2", "-c", name + ".c"], check=True)
    return name + ".o"


def compile_part(number: int, constant: float = 0.5) -> str:
    text = PART.format(number=number, before=max(number - 1, 0), constant=constant)
    return compile_file(f"part{number}", text)


def time_link(objects: list[str]) -> str:
    """Link `objects`, and return the elapsed seconds and the peak memory of the largest process, as
    text.
    """
    start = time.perf_counter()
    child = os.spawnv(os.P_NOWAIT, SDFG_CC, [SDFG_CC, "--sdfg-strict", *objects])
    _, status, usage = os.wait4(child, 0)
    if status:
        sys.exit("the link failed")
    return f"{time.perf_counter() - start:7.1f} s {usage.ru_maxrss // 1024:5} MB"


def measure_links(count: int) -> str:
    with ThreadPoolExecutor(os.process_cpu_count()) as pool:
        objects = list(pool.map(compile_part, range(count)))
    calls = "".join(
        f"void part{index}(int, double *); part{index}(n, x);\n" for index in range(count)
    )
    main = f"double x[99999];\nint main(int n, char **argv) {{ n *= 999;\n{calls}}}\n"
    objects.append(compile_file("main", main))
    cold, unchanged = time_link(objects), time_link(objects)
    compile_part(count // 2, constant=0.25)
    return f"{count:7} {cold} {unchanged} {time_link(objects)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("counts", nargs="*", type=int, default=[100, 1000])
    counts = parser.parse_args().counts
    print(f"objects {'empty cache':>18} {'unchanged':>18} {'one file changed':>18}")
    for count in counts:
        with tempfile.TemporaryDirectory() as directory:
            os.chdir(directory)
            os.environ["SDFG_CACHE_DIR"] = directory + "/cache"
            print(measure_links(count), flush=True)


if __name__ == "__main__":
    main()
