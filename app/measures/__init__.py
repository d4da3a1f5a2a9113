"""Distances between series, and exact search under each. Arrays in, arrays out."""
