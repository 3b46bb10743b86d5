"""NICE over a differentially private synthetic table.

The budget is spent once, on the table. The guarantee then holds for any number of answers.
"""

from dataclasses import dataclass

from counterleak.explainers.nice import Nice
from counterleak.explainers.private.base import PrivateExplainer


@dataclass(eq=False)
class PrivateNice(Nice, PrivateExplainer):
    """Run NICE on a differentially private synthetic table, in place of the training rows.

    `fit` spends the budget once. The guarantee then holds for any number of explanations.

    Examples
    --------
    >>> import pandas as pd
    >>> from counterleak.explainers import PrivateNice
    >>> X = pd.DataFrame({"income": [n % 100 for n in range(2000)]})
    >>> explainer = PrivateNice(epsilon=5).fit(lambda rows: rows.income >= 50, X)
    >>> result = explainer.explain(pd.DataFrame({"income": [30]}))
    >>> bool(result.counterfactuals.income.iloc[0] >= 50)
    True
    """

    name = "private-nice"
