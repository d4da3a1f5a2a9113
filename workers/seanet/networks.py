"""SEAnet's encoders and decoders (Wang and Palpanas, 2021).

Each ends in a plain LayerNorm. That, and scaling distances by the root of their dimension in the losses, is the
paper's Sum of Squares preservation.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from app.index.sax import DIMENSIONS
from app.kernels.rows import Shape

_POSITIONS = 16  # that the compact stem leaves


class ResBlock(nn.Module):
    """Dilated, with full preactivation."""

    def __init__(self, channels: int, length: int, dilation: int) -> None:
        super().__init__()
        self.branch = nn.Sequential()
        for _ in range(2):
            convolution = nn.Conv1d(channels, channels, 3, padding=dilation, dilation=dilation, bias=False)
            self.branch.extend([nn.LayerNorm(length), nn.LeakyReLU(), convolution])

    def forward(self, x: Tensor) -> Tensor:
        return x + self.branch(x)  # type: ignore[no-any-return]


class LeCunTanh(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return 1.7159 * torch.tanh(x * (2 / 3))


class MaxOverTime(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x.amax(dim=2)


class Unpad(nn.Module):
    """From prepared rows to (series, channels, length)."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape = shape

    def forward(self, x: Tensor) -> Tensor:
        return x.unflatten(1, (self.shape.channels, self.shape.stride))[:, :, : self.shape.length]  # type: ignore[no-any-return]


class Shortcut(nn.Module):
    """A linear map that starts as PCA, plus a branch that starts small."""

    def __init__(self, weight: Tensor, branch: nn.Sequential) -> None:
        super().__init__()
        self.weight = nn.Parameter(weight.clone())
        self.branch = branch
        with torch.no_grad():
            for parameter in branch[-1].parameters():
                parameter.mul_(0.1)

    def forward(self, x: Tensor) -> Tensor:
        return x @ self.weight + self.branch(x)  # type: ignore[no-any-return]


def _paper_stack(inputs: int, length: int, dilations: list[int]) -> list[nn.Module]:
    blocks = [ResBlock(256, length, dilation) for dilation in dilations]
    first = nn.Conv1d(inputs, 256, 3, padding=1, bias=False)
    return [first, *blocks, nn.LayerNorm(length), nn.LeakyReLU(), MaxOverTime(), nn.Linear(256, 256), LeCunTanh()]


def paper(shape: Shape, principal: Tensor) -> tuple[nn.Module, nn.Module]:
    stack = _paper_stack(shape.channels, shape.length, [1, 2, 4])
    encoder = nn.Sequential(Unpad(shape), *stack, nn.Linear(256, DIMENSIONS, bias=False))
    unfold = nn.Linear(DIMENSIONS, shape.length), LeCunTanh(), nn.Unflatten(1, (1, shape.length))
    decoder = nn.Sequential(*unfold, *_paper_stack(1, shape.length, [2, 1]), nn.Linear(256, shape.width, bias=False))
    return encoder, decoder


def compact(shape: Shape, principal: Tensor) -> tuple[nn.Module, nn.Module]:
    """A strided stem, positions kept in place of the maximum over time, and a linear shortcut."""
    step = shape.stride // _POSITIONS
    branch = nn.Sequential(
        nn.Unflatten(1, (shape.channels, shape.stride)),
        nn.Conv1d(shape.channels, 32, 2 * step - step % 2, stride=step, padding=step // 2, bias=False),
        ResBlock(32, _POSITIONS, 1),
        ResBlock(32, _POSITIONS, 2),
        nn.Flatten(),
        nn.Linear(32 * _POSITIONS, 256),
        nn.LeakyReLU(),
        nn.Linear(256, DIMENSIONS, bias=False),
    )
    mirror = nn.Sequential(
        nn.Linear(DIMENSIONS, 8 * _POSITIONS),
        nn.Unflatten(1, (8, _POSITIONS)),
        ResBlock(8, _POSITIONS, 1),
        nn.Flatten(),
        nn.Linear(8 * _POSITIONS, shape.width, bias=False),
    )
    return Shortcut(principal, branch), Shortcut(principal.T, mirror)


ARCHITECTURES = {"compact": compact, "paper": paper}


class Preserving(nn.Module):
    """A network whose output has mean 0 and variance 1."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, x: Tensor) -> Tensor:
        out = self.network(x).float()
        return functional.layer_norm(out, out.shape[1:])
