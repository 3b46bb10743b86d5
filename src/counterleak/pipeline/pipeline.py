"""The former name of `PreparedTraining`, until the auditor is built on `Pipeline`."""

from counterleak.pipeline.preparation import PreparedTraining as Pipeline

__all__ = ["Pipeline"]
