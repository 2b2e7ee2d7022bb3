"""Loop transformations that do not depend on the target."""
