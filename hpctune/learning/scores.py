"""How well predictions match measurements: the scores of Agora's table 3.2."""

import numpy as np
from msgspec import Struct

from hpctune.spec.columns import Numbers

_ROUNDING = 1e-9


class Scores(Struct, frozen=True, kw_only=True):
    r2: float
    mape: float  # a fraction, over the values that are not 0
    mae: float
    normalized_mae: float  # over the range of the values
    mse: float
    msle: float | None  # needs values above -1
    median_ae: float

    def meet(self, r2: float, mape: float) -> bool:
        return self.r2 >= r2 and self.mape <= mape


def scores_of(measured: Numbers, predicted: Numbers) -> Scores:
    errors, sizes = np.abs(predicted - measured), np.abs(measured)
    mae, mse, span = float(errors.mean()), float((errors**2).mean()), float(np.ptp(measured))
    has_logs = min(measured.min(), predicted.min()) > -1
    return Scores(
        r2=1 - mse / float(measured.var()) if span else float(mae <= _ROUNDING * sizes[0]),
        mape=float((errors[sizes > 0] / sizes[sizes > 0]).mean()) if sizes.any() else 0.0,
        mae=mae,
        normalized_mae=mae / span if span else 0.0,
        mse=mse,
        msle=float(((np.log1p(predicted) - np.log1p(measured)) ** 2).mean()) if has_logs else None,
        median_ae=float(np.median(errors)),
    )
