"""The best matches of a query inside long series, by Euclidean distance or DTW.

A window is the stretch of a series that starts at some offset and is as long as the query. `scan` bounds every window
in float32, a pack of neighbours at a time, and `choice` measures in float64 the few that those bounds leave open.
"""
