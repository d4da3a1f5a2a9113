"""Peers. Each module runs in the peers' own environment, and imports nothing of Wavekin."""
