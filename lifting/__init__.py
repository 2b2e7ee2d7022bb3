"""Front ends that lift source files to SDFGs and insert hooks into them."""
