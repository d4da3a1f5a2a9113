"""A lower bound on the phrases that a dictionary needs to spell a series, block by block.

A point that is further than epsilon from every source point within delta is a phrase by itself. Any other is at best
one of as many points as the longest segment in reach has.
"""

from typing import NamedTuple

import numpy as np

from app.kernels.jit import Array, kernel, u32
from app.kernels.rows import PAD, Shape
from app.kernels.simd import count_bits, largest, load, smallest, splat, store
from app.measures.dcs_match import Dictionary, Rule


class Outline(NamedTuple):
    """What a dictionary offers within delta of each block of `PAD` points, and what that leaves of one target."""

    reach: Array  # float64 (3, blocks): the highest value, the negated lowest, and the longest segment
    own: Array  # the same for each block alone, from index PAD, between infinite margins
    alone: Array  # int64 (blocks): bits of the target's points that start no match
    ahead: Array  # float64 (blocks + 1): the least phrases from each block of the target on


def empty_outline(shape: Shape) -> Outline:
    blocks = shape.width // PAD
    doubles = np.full((7, blocks + 2 * PAD), -np.inf)
    return Outline(doubles[:3], doubles[3:6], np.zeros(blocks, np.int64), doubles[6])


@kernel
def outline(shape: Shape, delta: int, dictionary: Dictionary, segments: int, out: Outline) -> None:
    blocks, own = len(out.alone), out.own
    for block in range(blocks):
        points = load(dictionary.values, block * PAD, PAD)
        own[0, PAD + block], own[1, PAD + block], own[2, PAD + block] = largest(points), -smallest(points), 1.0
    longest = own[2, PAD:]
    for segment in range(segments):
        start, length = u32(dictionary.starts[segment]), u32(dictionary.lengths[segment])
        block, last = start // u32(PAD), (start + length - u32(1)) // u32(PAD)
        longest[block] = max(longest[block], length)
        while block + u32(1) < last:
            block += u32(1)
            longest[block] = max(longest[block], length)
        longest[last] = max(longest[last], length)
    # Taking in a little more than is in reach only loosens the bound, so a window may run into the next channel.
    radius = min((delta + PAD - 1) // PAD, shape.stride // PAD)
    for kind in range(3):
        for block in range(0, blocks, 8):
            most = splat(-np.inf, 8)
            for other in range(max(block - radius, -7), min(block + radius + 1, blocks)):
                most = max(most, load(own[kind], PAD + other, 8))
            store(out.reach[kind], block, most)


@kernel
def least_phrases(shape: Shape, rule: Rule, target: Array, out: Outline) -> float:
    block, phrases = len(out.alone), 0.0
    out.ahead[block] = 0.0
    for _ in range(shape.channels):
        for offset in range(shape.stride - PAD, -1, -PAD):
            block -= 1
            points, count = load(target, block * PAD, PAD), min(PAD, shape.length - offset)
            gaps = max(points - out.reach[0, block], -out.reach[1, block] - points)
            out.alone[block] = alone = (gaps > rule.epsilon) & ((1 << count) - 1)
            singles = count_bits(alone) if rule.strict else 0  # a mean can take in any one point
            phrases += singles + (count - singles) / out.reach[2, block]
            out.ahead[block] = phrases
    return phrases
