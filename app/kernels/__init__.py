"""What every numba kernel stands on: vectors, rows, the best-k heap and the thread pool."""
