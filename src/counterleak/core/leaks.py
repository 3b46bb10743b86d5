"""The kinds of leak that an audit can report."""

from typing import Literal, get_args

# The kinds of leak that the auditor sees by matching answers against the training file.
CopyKind = Literal["whole-rows", "other-columns", "partial-rows", "values", "extremes"]


# Those, and the kinds that only an attack shows. docs/verdicts.md describes each.
LeakKind = Literal[CopyKind, "own-record", "inference", "model"]


KINDS: tuple[LeakKind, ...] = get_args(LeakKind)


COPY_KINDS: tuple[CopyKind, ...] = get_args(CopyKind)
