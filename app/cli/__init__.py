"""The wavekin command."""
