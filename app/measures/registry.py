"""Every measure, by name, cheapest first."""

from app.measures.base import Measure
from app.measures.dcs import Dcs
from app.measures.elastic import Adtw, Dtw, Euclidean, Msm
from app.measures.learned import Learned

MEASURES: dict[str, type[Measure]] = {measure.name: measure for measure in (Euclidean, Dtw, Dcs, Adtw, Msm, Learned)}
