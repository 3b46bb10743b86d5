"""The two papers' experiments, run on the parts that an audit is made of."""

from counterleak.studies.reproduction import extraction, membership
from counterleak.studies.reproduction.paper import Paper

__all__ = ["PAPERS", "Paper"]

PAPERS = {paper.name: paper for paper in (membership.PAPER, extraction.PAPER)}
