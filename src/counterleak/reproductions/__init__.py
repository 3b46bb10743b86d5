"""The two papers' experiments, run on the parts that an audit is made of."""

from counterleak.reproductions import extraction, membership
from counterleak.reproductions.paper import Paper

__all__ = ["PAPERS", "Paper"]

PAPERS = {paper.name: paper for paper in (membership.PAPER, extraction.PAPER)}
