"""The supported FPGA boards. The figures are from AMD's data sheets."""

from dataclasses import astuple, dataclass, replace
from operator import add, le

MAX_UTILIZATION = 0.7  # The shell occupies some resources, and a higher utilization fails routing.
_RESOURCE_NAMES = ("LUTs", "DSPs", "block RAMs", "UltraRAMs", "AXI masters")


@dataclass(frozen=True)
class Resources:
    luts: int = 0
    dsps: int = 0
    brams: int = 0  # 36 kbit each.
    urams: int = 0
    ports: int = 0  # AXI masters.

    def __add__(self, other: Resources) -> Resources:
        return Resources(*map(add, astuple(self), astuple(other), strict=True))

    def __mul__(self, factor: float) -> Resources:
        return Resources(*(int(amount * factor) for amount in astuple(self)))

    def can_fit_in(self, budget: Resources) -> bool:
        return all(map(le, astuple(self), astuple(budget), strict=True))

    def format_excess(self, budget: Resources) -> str:
        """Describe the first resource that exceeds `budget`, with its amount and its limit."""
        rows = zip(_RESOURCE_NAMES, astuple(self), astuple(budget), strict=True)
        return next(
            f"{amount:,} {name}, above the budget of {limit:,}"
            for name, amount, limit in rows
            if amount > limit
        )


@dataclass(frozen=True)
class Board:
    name: str
    platform: str  # The `--platform` argument of v++.
    chip: Resources
    memory: str  # The memory tag in a connectivity file.
    banks: int
    bank_bytes: int
    bank_rate: int  # Bytes per cycle at 300 MHz.

    def compute_budget(self, fraction: float) -> Resources:
        """Return `fraction` of the resources that kernels can use. Ports are not scaled, because no
        kernel can use fewer.
        """
        return replace(self.chip * (MAX_UTILIZATION * fraction), ports=self.chip.ports)


def _create_hbm_board(name: str, shell: str, chip: tuple[int, ...], bank_bytes: int) -> Board:
    platform = f"xilinx_{name}_gen3x16_xdma_{shell}"
    return Board(name, platform, replace(Resources(*chip), ports=32), "HBM", 32, bank_bytes, 48)


def _create_ddr_board(name: str, shell: str, chip: tuple[int, ...]) -> Board:
    platform = f"xilinx_{name}_gen3x16_xdma_{shell}"
    return Board(name, platform, replace(Resources(*chip), ports=15), "DDR", 4, 16 << 30, 64)


DEFAULT_BOARD = "u55c"
BOARDS = {
    board.name: board
    for board in (
        _create_hbm_board("u50", "5_202210_1", (872_000, 5952, 1344, 640), 256 << 20),
        _create_hbm_board("u55c", "3_202210_1", (1_304_000, 9024, 2016, 960), 512 << 20),
        _create_hbm_board("u280", "1_202211_1", (1_304_000, 9024, 2016, 960), 256 << 20),
        _create_ddr_board("u200", "2_202110_1", (1_182_000, 6840, 2160, 960)),
        _create_ddr_board("u250", "4_1_202210_1", (1_728_000, 12288, 2688, 1280)),
    )
}
