"""Why two series are as far apart as they are: an elastic measure's cheapest path, or the phrases that DCS counts."""
