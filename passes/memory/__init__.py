"""Passes that privatize, contract, move and promote memory."""
