"""`counterleak.nobox_scores`: the no-box attacks on their own, with no audit around them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from counterleak.attacks.membership import nobox
from counterleak.attacks.membership.nobox.data import NoBoxData
from counterleak.core.errors import InputError, unknown
from counterleak.core.schema import Schema, infer_kinds
from counterleak.pipeline.arguments import names_in
from counterleak.tables.frames import as_frame, named_frame

_WHAT = ("the targets", "the released rows", "the reference rows")


def nobox_scores(
    targets: Any,
    released: Any,
    reference: Any,
    *,
    attacks: str | Sequence[str] | None = None,
    seed: int = 0,
) -> pd.DataFrame:
    """Score each target with the no-box attacks. A higher score means member.

    Args:
        targets: The rows to score. Numeric arrays are used as they are. Frames are matched by
            column name, encoded, and scaled by the reference rows.
        released: Counterfactuals or synthetic rows.
        reference: Rows from the same population that are known not to be members.
        attacks: The scores to compute. By default all 21, and both ensembles.
        seed: For `classifier`, `logan` and the ensembles. The others have no randomness.

    Returns:
        One column per attack, under the targets' index.
    """
    names = list(dict.fromkeys(nobox.NAMES if attacks is None else names_in(attacks)))
    for name in names:
        if name not in nobox.NAMES:
            raise unknown("no-box attack", name, nobox.NAMES)
    sources = (targets, released, reference)
    found = list(map(named_frame, sources, _WHAT))
    given = [rows if frame is None else frame for rows, frame in zip(sources, found, strict=True)]
    frames = [each for each in found if each is not None]
    columns = list(frames[0].columns) if frames else None
    tables = []
    for rows, what in zip(given, _WHAT, strict=True):
        tables.append(as_frame(rows, what, columns))
        columns = list(tables[0].columns)
        if not len(tables[-1]):
            raise InputError(f"There is no row in {what}.")
    schema = Schema(tuple(tables[0].columns), infer_kinds(tables[0], {}), ())
    checked = list(map(schema.select, tables, _WHAT))
    if not frames and all(np.asarray(each).dtype.kind in "biuf" for each in given):
        piles = NoBoxData.of_arrays(*(each.to_numpy(dtype=float) for each in checked))
    else:
        piles = NoBoxData.of_frames(schema, *checked)
    with threadpool_limits(1, "blas"):
        return pd.DataFrame(nobox.compute(piles, names, seed), index=tables[0].index)
