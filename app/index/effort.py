"""From a target recall to a plan, by the curves that calibration measured."""

import math

import numpy as np

from app.index.search import Plan
from app.kernels.jit import Array

Curves = dict[int, Array]  # for each calibrated k, a row for each plan by rising effort: breadth, budget, slack, recall

# Linking in the series that calibration held out costs about so much recall, and at most this share of the misses.
_LOST, _LOST_SHARE = 0.004, 0.08


def curve_of(points: list[tuple[Plan, float]]) -> Array:
    return np.array([(plan.breadth, plan.budget, plan.slack, recall) for plan, recall in points]).reshape(-1, 4)


def _between(at: float, known: Array, rows: Array) -> Array:
    return np.array([np.interp(at, known, column) for column in rows.T])


def plan_for(curves: Curves, k: int, recall: float) -> Plan | None:
    """Interpolate in logarithms: along a curve by the share that is missed, and then between values of k.

    None if no curve around k reaches the recall.
    """
    ks, recall = sorted(curves), recall + min(_LOST, _LOST_SHARE * (1 - recall))
    around = sorted({*[known for known in ks if known <= k][-1:], *[known for known in ks if known >= k][:1]})
    if not around or any(curves[known][:, 3].max(initial=0) < recall for known in around):
        return None
    logs = [
        _between(
            -math.log(1.0001 - recall), -np.log(1.0001 - np.maximum.accumulate(curve[:, 3])), np.log1p(curve[:, :3])
        )
        for curve in (curves[known] for known in around)
    ]
    breadth, budget, slack = np.expm1(_between(math.log(k), np.log(around), np.array(logs))).tolist()
    breadth, budget = (effort and max(2 * k, round(effort * max(1, k / ks[-1]))) for effort in (breadth, budget))
    return Plan(int(breadth), int(budget), exact=False, slack=slack)
