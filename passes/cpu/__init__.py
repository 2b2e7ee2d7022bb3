"""Threading and profitability passes for the CPU."""
