"""The result of `explain`, with its views as frames, as JSON and as text."""

import os
from collections.abc import Callable, Hashable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from html import escape
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from counterleak.config import Column, Config
from counterleak.core.errors import InputError, listed
from counterleak.core.files import write_together
from counterleak.core.service import REFUSED, Predictions, Reasons
from counterleak.core.text import printable
from counterleak.core.types import Bools, Ints
from counterleak.explainers.batch import ranks_within
from counterleak.explainers.formats import FORMAT, json_cells, writer_for
from counterleak.explainers.notices import rendering
from counterleak.explainers.notices.content import Wording, options_by_query, reasons_by_query
from counterleak.explainers.notices.rendering import TemplateSource
from counterleak.explainers.notices.values import one_line
from counterleak.explainers.reasons.features import Feature
from counterleak.explainers.reasons.ranking import MOST_REASONS

# The columns that come before those of the queries, and after them.
_FIRST, _LAST = ("cf_query", "cf_option", "cf_reason"), ("cf_class", "cf_probability")
_PRINCIPAL = tuple(f"cf_principal_{rank}" for rank in range(1, MOST_REASONS + 1))
# The text and HTML views show this many queries. The frames hold them all.
SHOWN = 20


@dataclass(frozen=True, eq=False, repr=False)
class Explanations:
    """The counterfactuals for some queries, and the reason for each query that got none.

    Attributes
    ----------
    counterfactuals : DataFrame
        The valid counterfactuals, with the columns, dtypes and index labels of their queries.
    failures : Series
        The reason for each query that got no counterfactual.
    principal_reasons : DataFrame
        Up to four features that held each rejected query back most, under the query's index, with
        the columns rank, feature, value and contribution. They are computed when first read.
    changes : DataFrame
        One row per changed value, with the columns option, feature, from and to.
    outcomes : DataFrame
        The class that each counterfactual reaches, and its probability.
    options : ndarray of int
        Each counterfactual's number among those of its query, from 1.
    queries : DataFrame
        The rows that were explained.
    features : tuple
        The columns that the model reads. Other columns are passed through.
    answered : ndarray of int
        The position of each counterfactual's query. Use it if index labels repeat.
    failed : ndarray of int
        The position of each query that got no counterfactual.
    changed : ndarray of bool
        Whether each cell of `counterfactuals` differs from the query.
    classes : tuple of str
        The names of the model's classes.
    predictions : Predictions
        The model's class positions and probabilities for the counterfactuals.
    decisions : ndarray of int
        The position in `classes` of each query's own decision, or -1 if the model refused it.
    favourable : int or None
        The position in `classes` of the wanted outcome, if there is one.
    find_reasons : callable
        Returns the principal reasons as arrays, by the position of their query.
    reason_features : tuple
        What a reason can name: each column, or one-hot group of columns.
    columns : mapping
        The config's `columns`, whose labels and units the notices use.
    proved : Series or None
        With ``prove=True``, whether a solver proved each query's answer the cheapest, or its
        failure unavoidable.

    Examples
    --------
    >>> import pandas as pd
    >>> from counterleak.explainers import Nice
    >>> X = pd.DataFrame({"income": [n % 100 for n in range(2000)]})
    >>> explainer = Nice().fit(lambda rows: rows.income >= 50, X)
    >>> result = explainer.explain(pd.DataFrame({"income": [30]}))
    >>> result
    1 of 1 queries got a counterfactual.
    0  income: 30 → 50
    """

    counterfactuals: pd.DataFrame
    failures: pd.Series
    _: KW_ONLY
    queries: pd.DataFrame
    features: tuple[Hashable, ...]
    answered: Ints
    failed: Ints
    changed: Bools
    classes: tuple[str, ...]
    predictions: Predictions
    decisions: Ints
    favourable: int | None
    find_reasons: Callable[[], Reasons]
    reason_features: tuple[Feature, ...]
    columns: Mapping[str, Column] = field(default_factory=dict)
    proved: pd.Series | None = None

    @property
    def principal_reasons(self) -> pd.DataFrame:
        """One row per reason, under its query's index: rank, feature, value and contribution."""
        reasons = self.find_reasons().to_frame()
        return reasons.set_axis(self.queries.index.take(reasons.index.to_numpy()))

    @property
    def outcomes(self) -> pd.DataFrame:
        """The class that each counterfactual reaches, and its probability, or NaN if withheld."""
        reached = self.predictions.classes
        probabilities = self.predictions.probabilities[np.arange(len(reached)), reached]
        columns = {"class": np.array(self.classes)[reached], "probability": probabilities}
        outcomes = pd.DataFrame(columns, self.counterfactuals.index)
        return outcomes.astype({"class": "string", "probability": float})

    @property
    def options(self) -> Ints:
        """Each counterfactual's number among those of its query, from 1."""
        return ranks_within(self.answered) + 1

    @property
    def changes(self) -> pd.DataFrame:
        """One row per changed value, under its query's index: option, feature, from and to."""
        rows, columns = np.nonzero(self.changed)
        before, after = np.empty(len(rows), object), np.empty(len(rows), object)
        for j in np.unique(columns).tolist():
            here = columns == j
            before[here] = self.queries.iloc[self.answered[rows[here]], j].to_numpy(object)
            after[here] = self.counterfactuals.iloc[rows[here], j].to_numpy(object)
        index = self.counterfactuals.index[rows]
        table = pd.DataFrame({"from": before, "to": after}, index, dtype=object)
        table.insert(0, "feature", self.queries.columns[columns])
        table.insert(0, "option", self.options[rows])
        return table

    def to_frame(self) -> pd.DataFrame:
        """Return counterfactuals and failures in one table, as a CSV or Parquet file has them.

        Returns
        -------
        DataFrame
            One row per counterfactual or failure. The queries' columns come after cf_query,
            cf_option and cf_reason, and before cf_class, cf_probability and the principal reasons
            cf_principal_1 to cf_principal_4. A solver's proofs add cf_proved.

        Examples
        --------
        >>> import pandas as pd
        >>> from counterleak.explainers import Nice
        >>> X = pd.DataFrame({"income": [n % 100 for n in range(2000)]})
        >>> explainer = Nice().fit(lambda rows: rows.income >= 50, X)
        >>> result = explainer.explain(pd.DataFrame({"income": [30]}))
        >>> result.to_frame()[["cf_query", "cf_option", "income"]]
           cf_query  cf_option  income
        0         0          1      50
        """
        queries, count = self.queries, len(self.answered)
        own = (*_FIRST, *_LAST, *_PRINCIPAL, "cf_proved")
        if taken := [name for name in own if name in queries.columns]:
            raise InputError(
                f"The output adds the columns {listed(taken)}; rename those of the queries."
            )
        positions = np.concatenate([self.answered, self.failed])
        order = np.argsort(positions, kind="stable")
        table = queries.take(positions[order]).reset_index(drop=True)
        # A failure keeps the columns that say whose it is, and has no features.
        rows = np.where(order < count, order, -1)
        for name in self.features:
            found = self.counterfactuals[name]
            if len(self.failed) and found.dtype.kind in "iub":
                found = found.convert_dtypes(dtype_backend="numpy_nullable")
            table[name] = found.array.take(rows, allow_fill=True)
        table.columns = table.columns.to_flat_index()
        added: tuple[Any, ...] = (
            self._labels[positions[order]],
            pd.array(self.options, "Int64").take(rows, allow_fill=True),
            pd.array([None] * count + self.failures.tolist(), "string")[order],
        )
        for place, (name, cells) in enumerate(zip(_FIRST, added, strict=True)):
            table.insert(place, name, cells)
        for name, (_, column) in zip(_LAST, self.outcomes.items(), strict=True):
            table[name] = column.array.take(rows, allow_fill=True)
        reasons, named = self.find_reasons(), np.full((MOST_REASONS, len(queries)), None, object)
        named[reasons.ranks - 1, reasons.queries] = list(map(str, reasons.features))
        for name, cells in zip(_PRINCIPAL, named, strict=True):
            table[name] = pd.array(cells[positions[order]], "string")
        if self.proved is not None:
            table["cf_proved"] = self.proved.to_numpy()[positions[order]]
        table.attrs = {"format": FORMAT}
        return table

    def to_dict(self) -> dict[str, Any]:
        """Return counterfactuals and failures as plain values, as a JSON file has them.

        Returns
        -------
        dict
            The version under "format", and one entry per query under "queries".

        Examples
        --------
        >>> import pandas as pd
        >>> from counterleak.explainers import Nice
        >>> X = pd.DataFrame({"income": [n % 100 for n in range(2000)]})
        >>> explainer = Nice().fit(lambda rows: rows.income >= 50, X)
        >>> result = explainer.explain(pd.DataFrame({"income": [30]}))
        >>> result.to_dict()["queries"][0]["counterfactuals"][0]["changes"]
        {'income': {'from': 30, 'to': 50}}
        """
        entries: list[dict[str, Any]] = [
            {"query": label, "counterfactuals": [], "reason": None, "principal_reasons": []}
            for label in json_cells(self.queries.index.to_series())
        ]
        for position, reason in zip(self.failed, self.failures, strict=True):
            entries[position]["reason"] = reason
        reasons = self.find_reasons().to_frame().astype({"feature": str})
        cells = (json_cells(column) for _, column in reasons.items())
        for position, *reason in zip(reasons.index, *cells, strict=True):
            entries[position]["principal_reasons"].append(dict(zip(reasons, reason, strict=True)))
        if self.proved is not None:
            for entry, proved in zip(entries, self.proved.tolist(), strict=True):
                entry["proved"] = proved
        names = list(map(str, self.queries.columns))
        before, after = (
            list(zip(*(json_cells(column) for _, column in rows.items()), strict=True))
            for rows in (self.queries, self.counterfactuals)
        )
        outcomes = zip(*(json_cells(column) for _, column in self.outcomes.items()), strict=True)
        for position, row, changed, (reached, probability) in zip(
            self.answered, after, self.changed, outcomes, strict=True
        ):
            changes = {
                names[j]: {"from": before[position][j], "to": row[j]}
                for j in np.flatnonzero(changed)
            }
            found = {"changes": changes, "row": dict(zip(names, row, strict=True))}
            entries[position]["counterfactuals"].append(
                found | {"class": reached, "probability": probability}
            )
        for entry, row in zip(entries, before, strict=True):
            entry["row"] = dict(zip(names, row, strict=True))
        return {"format": FORMAT, "queries": entries}

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write counterfactuals and failures to a file. A failed write leaves no partial file.

        Parameters
        ----------
        path : str or path-like
            A name that ends in .csv, .xlsx, .parquet or .json.

        Examples
        --------
        >>> import pandas as pd
        >>> from counterleak.explainers import Nice
        >>> X = pd.DataFrame({"income": [n % 100 for n in range(2000)]})
        >>> explainer = Nice().fit(lambda rows: rows.income >= 50, X)
        >>> result = explainer.explain(pd.DataFrame({"income": [30]}))
        >>> result.save("counterfactuals.csv")
        """
        path = Path(path)
        write = writer_for(path)
        content = self.to_dict() if path.suffix.lower() == ".json" else self.to_frame()
        write_together(path.parent, {path.name: write(content)})

    def notices(
        self, template: TemplateSource = None, *, html: bool = False, config: Config | None = None
    ) -> pd.Series:
        """Write each rejected person's decision, reasons and way out, in plain language.

        Parameters
        ----------
        template : str or path-like, optional
            A Jinja file to use in place of the English one. It runs in a sandbox. If its name ends
            in .html, every value is escaped.
        html : bool, default=False
            Whether each notice is an HTML fragment, and not plain text.
        config : Config, optional
            The labels and units. By default, those of the config given to `counterleak.explain`.

        Returns
        -------
        Series
            One text under the index of each query that has an unfavourable decision.

        Examples
        --------
        >>> import pandas as pd
        >>> from counterleak import Decision
        >>> from counterleak.explainers import Nice
        >>> X = pd.DataFrame({"income": [n % 100 for n in range(2000)]})
        >>> rule = Decision(favourable=True)
        >>> explainer = Nice().fit(lambda rows: rows.income >= 50, X, decision=rule)
        >>> print(explainer.explain(pd.DataFrame({"income": [30]})).notices()[0])
        Your application was not approved.
        ...
        - Bring your income up to 50 (now 30).
        ...
        """
        if not isinstance(config, Config | None):
            raise InputError("config must be a counterleak.Config, such as Config.load(path).")
        render, queries = rendering.renderer(template, html), self.queries
        columns = self.columns if config is None else config.columns
        wordings = {feature: Wording(feature, columns) for feature in self.reason_features}
        reasons = reasons_by_query(self.find_reasons(), wordings, queries)
        options = options_by_query(
            self.counterfactuals, self.answered, self.changed, wordings, queries
        )
        labels, names = json_cells(self._labels.to_series()), list(map(str, queries.columns))
        rows = list(zip(*(json_cells(column) for _, column in queries.items()), strict=True))
        proved = [False] * len(queries) if self.proved is None else self.proved.tolist()
        texts = [
            render(
                {
                    "query": labels[n],
                    "row": dict(zip(names, rows[n], strict=True)),
                    "decision": one_line(self.classes[self.decisions[n]]),
                    "rejected": self.favourable is not None,
                    "reasons": reasons[n],
                    "options": options[n],
                    "proved": proved[n],
                }
            ).strip()
            for n in self._notified.tolist()
        ]
        return pd.Series(texts, queries.index[self._notified], dtype=str, name="notice")

    def save_notices(
        self,
        path: str | os.PathLike[str],
        template: TemplateSource = None,
        *,
        config: Config | None = None,
    ) -> None:
        """Write all the notices to one file. A failed write leaves no partial file.

        Parameters
        ----------
        path : str or path-like
            A name that ends in .txt or .html. With .csv, .xlsx, .parquet or .json, the file is a
            table of cf_query, the columns that are passed through, and cf_notice.
        template : str or path-like, optional
            As for `notices`.
        config : Config, optional
            As for `notices`.

        Examples
        --------
        >>> import pandas as pd
        >>> from counterleak.explainers import Nice
        >>> X = pd.DataFrame({"income": [n % 100 for n in range(2000)]})
        >>> explainer = Nice().fit(lambda rows: rows.income >= 50, X)
        >>> explainer.explain(pd.DataFrame({"income": [30]})).save_notices("notices.html")
        """
        rendering.check_notice_file(path := Path(path), template)
        html = path.suffix.lower() in rendering.HTML_SUFFIXES
        notices = self.notices(template, html=html, config=config).tolist()
        others = self.queries.loc[:, ~self.queries.columns.isin(self.features)]
        people = others.take(self._notified).set_axis(self._labels[self._notified])
        write_together(path.parent, {path.name: rendering.notice_file(path, people, notices)})

    @property
    def _notified(self) -> Ints:
        """The positions of the queries that have a decision, and not the favourable one."""
        return np.flatnonzero((self.decisions != REFUSED) & (self.decisions != self.favourable))

    @property
    def _labels(self) -> pd.Index:
        """The queries' index, with one level."""
        labels = self.queries.index
        return labels.to_flat_index().map(str) if isinstance(labels, pd.MultiIndex) else labels

    @property
    def _summary(self) -> str:
        count, failed = len(self.queries), len(self.failed)
        summary = f"{count - failed:,} of {count:,} queries got a counterfactual."
        if count > SHOWN and (content := count - len(self._listed)):
            summary += f" {content:,} need none, since their outcome is already favourable."
        return summary

    @property
    def _listed(self) -> Ints:
        """The positions of the queries to show: in a long batch, only those that need an answer."""
        is_listed = np.ones(len(self.queries), bool)
        if len(self.queries) > SHOWN:
            is_listed[self.failed[self.decisions[self.failed] == self.favourable]] = False
        return np.flatnonzero(is_listed)

    def _lines(self) -> list[tuple[str, str]]:
        """Return a label and a text for each change or failure of the first queries."""
        lines = []
        options, shown = self.options, self._listed
        for position, label in zip(shown, self.queries.index[shown[:SHOWN]], strict=False):
            rows = np.flatnonzero(self.answered == position)
            for row in rows.tolist():
                name = f"{label}, option {options[row]}" if len(rows) > 1 else str(label)
                for j in np.flatnonzero(self.changed[row]).tolist():
                    before, after = self.queries.iat[position, j], self.counterfactuals.iat[row, j]
                    change = f"{_shown(before)} → {_shown(after)}"
                    lines.append((name, f"{self.queries.columns[j]}: {change}"))
                    name = ""
            reasons = self.failures.to_numpy()[self.failed == position]
            lines += [(str(label), f"none: {reason}") for reason in reasons]
        if len(shown) > SHOWN:
            lines.append(("…", f"and {len(shown) - SHOWN:,} more queries"))
        return lines

    def __repr__(self) -> str:
        lines = [(printable(label), printable(text)) for label, text in self._lines()]
        width = max((len(label) for label, _ in lines), default=0)
        return "\n".join([self._summary, *(f"{label:{width}}  {text}" for label, text in lines)])

    def _repr_html_(self) -> str:
        # Notebooks would otherwise typeset what lies between two dollar signs.
        rows = "".join(
            f'<tr><th>{escape(label)}</th><td style="text-align:left">{escape(text)}</td></tr>'
            for label, text in self._lines()
        )
        start = '<table class="tex2jax_ignore mathjax_ignore">'
        return f"{start}<caption>{self._summary}</caption>{rows}</table>"


def _shown(value: object) -> str:
    return "missing" if pd.isna(np.array([value], object))[0] else str(value)
