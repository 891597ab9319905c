"""Speculative decoding: drafters propose tokens, and `native.verification` checks them in one batch."""
