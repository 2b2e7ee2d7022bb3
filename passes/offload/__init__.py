"""The legality checks and data placement that GPUs and FPGAs share."""
