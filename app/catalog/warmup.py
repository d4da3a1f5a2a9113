"""Calls every kernel that a request can reach, so that none is compiled while a user waits."""

import numpy as np

from app.catalog import explanations, parts, subsequences
from app.catalog.settings import Settings
from app.catalog.table import Table
from app.catalog.validation import check_batch, check_values
from app.formats import warmup as formats
from app.formats.batch import Batch, values_of_array
from app.formats.times import untimed
from app.index.codebook import fit_codebook
from app.index.index import Index, sifted_request
from app.index.sieve import Sieve, marked
from app.index.summaries import Linear, summarise
from app.kernels.best import merge, nothing_yet
from app.kernels.frame import fit_frame
from app.kernels.rows import Rows, originals, prepared
from app.measures import minirocket, product, space
from app.measures.corpus import Corpus, unseeded
from app.measures.learned import Learned
from app.measures.registry import MEASURES


def warm_up() -> None:
    series, settings, table = np.random.default_rng(0).normal(size=(4, 16)), Settings(), Table()
    for dtype in (np.float64, np.float32):
        values = values_of_array(series.astype(dtype), str)
        settings = check_values(settings, values)
    check_batch(settings, Batch(values, times=untimed(len(series))))
    table.apply(parts.upsert(Batch(values, parts.strings(list("abcd")))), 1, 0)
    columns, shape = table.columns(), settings.shape()
    rows, places, allowed = Rows(shape, columns.places, *columns.ids), columns.places, columns.alive[None]
    columns.find(parts.strings(["a"]))
    originals(places, 1)
    prepared(shape, places)

    subsequences.warm_up(columns)
    formats.warm_up()
    explanations.warm_up(shape, places[:2])

    frame = fit_frame(shape, places)
    bank = minirocket.fit(shape, places, *frame, np.random.default_rng(0))
    learned = Learned.of(
        space.Space(bank, bank.biases.astype(np.float32), np.zeros((1, len(bank.biases), 16), np.float32))
    )
    for kind in MEASURES.values():
        best = (learned if kind is Learned else kind.default(shape)).nearest(Corpus(rows), unseeded(places, allowed), 1)
    product.search(rows, frame, unseeded(places, allowed), nothing_yet(len(places), 1))
    merge(rows, best, best.fork())

    book = fit_codebook(shape, frame, places)
    pca = Linear(book.principal)
    index = Index.build(rows, np.arange(4), book, pca, summarise(pca, shape, frame, places))
    sieve = Sieve(columns.alive, ([marked(columns.alive)],))
    sieve.mask()
    index.nearest(rows, sifted_request(places, sieve), index.exact_plan(1), 1)
