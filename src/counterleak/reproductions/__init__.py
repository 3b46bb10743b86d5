"""Reproduce the experiments of two papers, with the same components that an audit uses."""

from counterleak.reproductions import extraction, membership
from counterleak.reproductions.study import Paper

__all__ = ["PAPERS", "Paper"]

PAPERS = {paper.name: paper for paper in (membership.PAPER, extraction.PAPER)}
