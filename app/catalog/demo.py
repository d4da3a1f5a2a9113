"""A small collection to try: Cylinder-Bell-Funnel (Saito, 1994), generated."""

import numpy as np

from app.catalog import parts, writes
from app.catalog.catalog import Catalog
from app.catalog.settings import Settings
from app.formats.batch import Batch, values_of_array
from app.kernels.jit import Array

NAME = "demo"
SHAPES = ("cylinder", "bell", "funnel")


def cylinder_bell_funnel(count: int, rng: np.random.Generator) -> tuple[Array, list[str]]:
    time, kinds = np.arange(128), np.arange(count) % 3
    start = rng.integers(16, 33, (count, 1))
    span = rng.integers(32, 97, (count, 1))
    ramp = (time - start) / span
    outline = np.choose(kinds[:, None], [np.ones_like(ramp), ramp, 1 - ramp]) * ((ramp >= 0) & (ramp <= 1))
    series = (6 + rng.normal(size=(count, 1))) * outline + rng.normal(size=outline.shape)
    return series, [SHAPES[kind] for kind in kinds]


def create(catalog: Catalog) -> None:
    """Ninety labelled series and three without a label, unless the collection is in use."""
    catalog.create(NAME, Settings())
    found = catalog.current(NAME)
    if not found.record.version and found.settings == Settings():  # also if the last start was cut short just here
        series, labels = cylinder_bell_funnel(93, np.random.default_rng(0))
        ids = [f"{label}-{row // 3}" for row, label in enumerate(labels[:90])] + [f"unknown-{n}" for n in range(3)]
        batch = Batch(values_of_array(series, str), parts.strings(ids), parts.strings([*labels[:90], None, None, None]))
        writes.upsert(catalog, NAME, batch)
