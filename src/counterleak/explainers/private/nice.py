"""NICE over a differentially private synthetic table.

The budget is spent once, on the table. The guarantee then holds for any number of answers.
"""

from dataclasses import dataclass

from counterleak.explainers.nice import Nice
from counterleak.explainers.private.base import PrivateExplainer


@dataclass(eq=False)
class PrivateNice(Nice, PrivateExplainer):
    """Takes the settings of `PrivateExplainer`, and the `reward` of `Nice`."""

    name = "private-nice"
