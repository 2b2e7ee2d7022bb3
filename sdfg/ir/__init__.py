"""The intermediate representation: types, expressions, nodes, and their stored forms."""
