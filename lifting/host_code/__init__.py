"""Reads the code generation choices of the host compiler's baseline build, and applies them to the
IR.
"""
