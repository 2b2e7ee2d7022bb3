"""The link stage, which selects regions, generates and compiles their code, and links it in."""
