"""The function `counterleak.nobox_scores`, which runs the no-box attacks without an audit."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from threadpoolctl import threadpool_limits

from counterleak.attacks.membership import nobox
from counterleak.attacks.membership.nobox.data import NoBoxData
from counterleak.core.errors import InputError, unknown
from counterleak.core.schema import Schema, infer_kinds
from counterleak.pipeline.arguments import names_in
from counterleak.tables.frames import as_frame, named_frame

_WHAT = ("the targets", "the released rows", "the reference rows")


def nobox_scores(
    targets: ArrayLike,
    released: ArrayLike,
    reference: ArrayLike,
    *,
    attacks: str | Sequence[str] | None = None,
    seed: int = 0,
) -> pd.DataFrame:
    """Score each target with the no-box attacks. A higher score means a likelier member.

    Parameters
    ----------
    targets : DataFrame or array-like
        The rows to score. Numeric arrays are used as they are. Frames are matched by column name,
        encoded, and scaled by the reference rows.
    released : DataFrame or array-like
        Counterfactuals or synthetic rows.
    reference : DataFrame or array-like
        Rows from the same population that are known not to be members.
    attacks : str or sequence of str, optional
        The scores to compute. By default all 21, and both ensembles.
    seed : int, default=0
        The seed of "classifier", "logan" and the ensembles. The others have no randomness.

    Returns
    -------
    DataFrame
        One column for each attack, under the index of the targets.

    Raises
    ------
    InputError
        If the input cannot be used. The message names the cause.

    Examples
    --------
    >>> import counterleak
    >>> import numpy as np
    >>> targets, reference = np.random.default_rng(0).normal(size=(2, 50, 3))
    >>> scores = counterleak.nobox_scores(targets, targets[:25], reference, attacks="dcr_l2")
    >>> bool(scores["dcr_l2"][:25].min() > scores["dcr_l2"][25:].max())
    True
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
        data = NoBoxData.of_arrays(*(each.to_numpy(dtype=float) for each in checked))
    else:
        data = NoBoxData.of_frames(schema, *checked)
    with threadpool_limits(1, "blas"):
        return pd.DataFrame(nobox.compute(data, names, seed), index=tables[0].index)
