"""The data folder. docs/benchmarks.md gives its layout, and where the public originals are."""

import csv

import numpy as np
import scipy.ndimage
import scipy.signal

SIGNALS = ("walk", "ecg", "seismic", "vibration")
GENERATED = {"resonance": 128, "chirps": 97, "demand": 336, "smooth": 200, "spikes": 64, "noise": 24}  # and lengths
LONG = 1000  # the length from which a labelled set counts as long


def published(folder):
    """Published accuracies, by the name of the set."""
    with (folder / "ucr" / "published.csv").open() as file:
        return {row.pop("name"): {key: float(value) for key, value in row.items()} for row in csv.DictReader(file)}


def labelled(folder, name):
    """Training series and labels, and then test series and labels."""
    with np.load(folder / "ucr" / f"{name}.npz") as stored:
        return stored["X_train"], stored["y_train"].astype(str), stored["X_test"], stored["y_test"].astype(str)


def recordings(folder, name):
    with np.load(folder / "signals" / f"{name}.npz") as stored:
        coded = stored["step_bytes"][0] + 256 * stored["step_bytes"][1].astype(np.int32)
        steps = np.where(coded % 2, -(coded + 1) // 2, coded // 2)
        return np.split(steps.cumsum().astype(np.int16), stored["offsets"][1:-1])


def normalised(rows):
    rows = rows - rows.mean(axis=1, keepdims=True)
    rows /= rows.std(axis=1, keepdims=True)
    return rows


def cut(signals, count, queries, length=256):
    """Evenly spread windows from the first 95% of each signal, and queries from the rest. None is flat."""
    whole, ends = np.concatenate(signals), np.cumsum([len(signal) for signal in signals])
    moves = np.cumsum(np.diff(whole, prepend=whole[0]) != 0)
    spans = [
        (end - len(one), end - len(one) + len(one) * 19 // 20, end) for one, end in zip(signals, ends, strict=True)
    ]
    found = []
    for side, wanted in enumerate((count, queries)):
        starts = np.concatenate([np.arange(span[side], span[side + 1] - length) for span in spans])
        starts = starts[moves[starts + length - 1] != moves[starts]]
        chosen = starts[np.linspace(0, len(starts) - 1, wanted).astype(int)]
        found.append(normalised(np.lib.stride_tricks.sliding_window_view(whole, length)[chosen].astype(np.float32)))
    return found


def windows(folder, name, count=1_000_000, queries=1000, length=256):
    """Z-normalised float32 series to store, and queries that overlap none of them."""
    if name != "walk":
        return cut(recordings(folder, name), count, queries, length)
    steps = np.random.default_rng(1).standard_normal((count + queries, length), dtype=np.float32)
    return np.split(normalised(steps.cumsum(axis=1)), [count])


def generated(name, points, seed=0):
    """One long signal of a kind that the data folder lacks."""
    rng, steps = np.random.default_rng(seed), np.arange(points)
    noise = rng.standard_normal(points)
    if name == "resonance":
        return scipy.signal.lfilter([1], [1, -1.6, 0.95], noise) + rng.standard_normal(points)
    if name == "chirps":
        pitch = 0.05 + 0.5 * np.repeat(rng.random(points // 150 + 1), 150)[:points] * (steps % 150) / 150
        return np.sin(np.cumsum(pitch)) + 0.3 * noise
    if name == "demand":
        days = np.sin(steps * 2 * np.pi / 48) * (1 - 0.4 * (steps // 48 % 7 > 4))
        return days + scipy.signal.lfilter([0.1], [1, -0.95], noise)
    if name == "smooth":
        return scipy.ndimage.gaussian_filter1d(noise, 3)
    if name == "spikes":
        return (
            scipy.signal.lfilter([1], [1, -0.9], (rng.random(points) < 0.02) * rng.exponential(size=points))
            + 0.05 * noise
        )
    return noise
