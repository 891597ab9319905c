"""Loans, fines and search for a small library."""
