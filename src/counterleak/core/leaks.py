"""The kinds of leak that an audit can report."""

from typing import Literal, get_args

# The kinds of leak that the auditor sees by matching answers against the training file.
CopyKind = Literal["whole-rows", "other-columns", "partial-rows", "values", "extremes"]

# All kinds: those above, and the ones that only an attack shows (see docs/verdicts.md).
LeakKind = Literal[CopyKind, "own-record", "inference", "model"]

KINDS: tuple[LeakKind, ...] = get_args(LeakKind)

COPY_KINDS: tuple[CopyKind, ...] = get_args(CopyKind)
