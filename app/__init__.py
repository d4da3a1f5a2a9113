"""Wavekin: similarity search and classification for time series."""
