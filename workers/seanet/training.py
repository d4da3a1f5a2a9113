"""Training SEAnet on a sample, on a CUDA GPU if there is one."""

import copy
import logging
import math
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from app.index.sax import DIMENSIONS
from app.index.summaries import Encoder, Summary
from app.kernels import pool
from app.kernels.jit import Array
from app.kernels.rows import Shape
from workers.seanet.networks import ARCHITECTURES, Preserving

_RECONSTRUCTION_WEIGHT = 0.25
_COMPRESSION_WEIGHT = 0.25  # beside the neighbour term
_TRUE_SHARPNESS, _FOUND_SHARPNESS = 16, 10.7  # inverse temperatures of the neighbour term's two softmaxes
_CURVE_POINTS = 40
_MOST_SECONDS = {"cpu": 120.0, "cuda": 1800.0}


@dataclass(frozen=True)
class Recipe:
    architecture: str = "compact"
    decoder: bool = True
    preserve_squares: bool = True
    seconds: float | None = None  # train this long, in place of the usual number of steps


@dataclass(frozen=True)
class Trained:
    encoder: Encoder
    embed: Summary  # the same function, where it runs fastest in bulk
    report: dict[str, Any]


def _squared_distances(rows: Tensor) -> Tensor:
    products = rows @ rows.T
    norms = products.diagonal()
    return (norms[:, None] + norms - 2 * products).clamp_min(1e-6)


class Losses(nn.Module):
    def __init__(self, shape: Shape, principal: Tensor, recipe: Recipe) -> None:
        super().__init__()
        encoder, decoder = ARCHITECTURES[recipe.architecture](shape, principal)
        self.encoder = Preserving(encoder) if recipe.preserve_squares else encoder
        self.decoder = (Preserving(decoder) if recipe.preserve_squares else decoder) if recipe.decoder else None
        self.points = shape.channels * shape.length
        self.dimensions = DIMENSIONS if recipe.preserve_squares else self.points
        self.with_neighbors = recipe.architecture == "compact"

    def forward(self, series: Tensor) -> dict[str, Tensor]:
        """The paper's compression and reconstruction errors and, for the compact network, the neighbour term."""
        with _mixed_precision(series):
            embedded = self.encoder(series).float()
            rebuilt = self.decoder(embedded).float() if self.decoder else None
        true, found = _squared_distances(series) / self.points, _squared_distances(embedded) / self.dimensions
        losses = {"compression": (true.sqrt() - found.sqrt()).abs().mean()}
        if rebuilt is not None:
            losses["reconstruction"] = (series - rebuilt).norm(dim=1).mean() / self.points**0.5
        if self.with_neighbors:
            # Each series should rank the rest of its batch as the true distances do.
            own = torch.eye(len(series), device=series.device) * 1e4
            wanted = (-(true + own) * _TRUE_SHARPNESS).softmax(dim=1)
            losses["neighbors"] = functional.cross_entropy(-(found + own) * _FOUND_SHARPNESS, wanted)
        return losses

    def weighted(self, losses: dict[str, Tensor]) -> Tensor:
        paper = losses["compression"] + _RECONSTRUCTION_WEIGHT * losses.get("reconstruction", 0)
        return losses["neighbors"] + _COMPRESSION_WEIGHT * paper if self.with_neighbors else paper


def _mixed_precision(series: Tensor) -> torch.autocast:
    """bfloat16 has float32's range, so the gradients need no scaling."""
    return torch.autocast(series.device.type, torch.bfloat16, enabled=series.is_cuda and torch.cuda.is_bf16_supported())


def _export(encoder: nn.Module, width: int) -> Encoder:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            encoder, (torch.zeros(2, width),), input_names=["series"], dynamic_shapes=({0: "batch"},), verbose=False
        )
    assert program is not None
    return Encoder(np.frombuffer(program.model_proto.SerializeToString(), np.uint8))


@contextmanager
def _without_denormals() -> Iterator[None]:
    """They are slow. The setting is the thread's, so it must not reach the next job, however this one ends."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


@_without_denormals()
def train(
    shape: Shape, sample: Array, neighbors: Array, principal: Array, recipe: Recipe, progress: Callable[[float], None]
) -> Trained:
    """Train on float32 series in a frame, each with a row of near `neighbors` among them."""
    torch.manual_seed(0)
    torch.set_num_threads(pool.threads())
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    model = Losses(shape, torch.from_numpy(principal), recipe).to(device)
    series, near = torch.from_numpy(sample).to(device), torch.from_numpy(neighbors).to(device)
    optimiser: torch.optim.Optimizer
    steps: float
    if model.with_neighbors:
        batch, peak, steps = 128, 3e-3, min(2400, 100 + len(sample) // 16)
        optimiser = torch.optim.AdamW(model.parameters(), fused=True)
    else:
        batch, peak, steps = 256 if device.type == "cuda" else 32, 1e-2, 100 * (1 + len(sample) // 256)
        optimiser = torch.optim.SGD(model.parameters(), momentum=0.9)
    steps, seconds = (math.inf, recipe.seconds) if recipe.seconds else (steps, _MOST_SECONDS[device.type])
    started, step, done = time.monotonic(), 0, 0.0
    curve: list[dict[str, float]] = []
    while done < 1:
        optimiser.param_groups[0]["lr"] = peak * max(min(20 * done + 0.01, 1 - done), 1e-3)
        rows = torch.randint(len(series), (batch,), device=device)
        if model.with_neighbors:
            rows = torch.cat([rows, near[rows, torch.randint(near.shape[1], (batch,), device=device)]])
        losses = model(series[rows])
        optimiser.zero_grad()
        model.weighted(losses).backward()
        optimiser.step()
        step += 1
        done = max((time.monotonic() - started) / seconds, step / steps)
        if done * _CURVE_POINTS > len(curve):
            curve.append({"step": step} | {name: round(loss.item(), 5) for name, loss in losses.items()})
        progress(min(done, 1))
    report = {"device": device.type, "steps": step, "seconds": round(time.monotonic() - started, 1), "loss": curve}
    network = model.encoder.eval()
    encoder = _export(copy.deepcopy(network).cpu(), shape.width)
    return Trained(encoder, _OnDevice(network, encoder.stored) if device.type == "cuda" else encoder, report)


@dataclass(frozen=True)
class _OnDevice:
    network: nn.Module
    stored: Array

    def __call__(self, series: Array) -> Array:
        on_device = torch.from_numpy(series).to(next(self.network.parameters()).device)
        with torch.inference_mode(), _mixed_precision(on_device):
            return self.network(on_device).float().cpu().numpy()  # type: ignore[no-any-return]
