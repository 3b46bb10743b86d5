"""Every section of the config: column kinds, decision rule, constraints, limits and endpoint."""

import os
import tomllib
from collections.abc import Collection, Hashable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Literal, Self

import pandas as pd
from pydantic import Field, ValidationError, model_validator

from counterleak.constraints.specification import Constraints
from counterleak.core.decision import Decision, Settings, problems
from counterleak.core.errors import InputError
from counterleak.core.files import accessing
from counterleak.core.leaks import CopyKind
from counterleak.core.schema import Kind
from counterleak.core.text import decoded
from counterleak.privacy.synthesis import Bounds, Categories, Public

# `schema`: the columns and their rough scale. `rows`: a few real rows as well.
Knowledge = Literal["schema", "rows"]


Share = Annotated[float | None, Field(ge=0, le=1)]


class Limits(Settings):
    """The section `[limits]`, which decides whether an audit passes.

    Parameters
    ----------
    alpha : float, default=0.05
        The level of the family-wise test of membership.
    max_auc : float, optional
        The highest AUC that a membership attack may reach.
    max_tpr_at_1pct_fpr : float, optional
        The highest share of members that an attack may find at 1% false positives.
    min_validity : float, optional
        The lowest share of queries that must get a valid counterfactual.
    max_balanced_agreement : float, optional
        The highest balanced agreement that a stolen model may reach within `calls`.
    calls : int, optional
        The number of calls at which `max_balanced_agreement` is measured.
    outsider : {"schema", "rows"}, default="schema"
        Whether that limit assumes an outsider who knows only the columns, or some real rows too.
    waive : tuple of str, default=()
        The kinds of copied training data that do not fail an audit with a limit on membership.
    """

    alpha: Annotated[float, Field(ge=0.001, le=0.5)] = 0.05
    max_auc: Annotated[float | None, Field(ge=0.5, le=1)] = None
    max_tpr_at_1pct_fpr: Share = None
    min_validity: Share = None
    max_balanced_agreement: Share = None
    calls: Annotated[int | None, Field(ge=10, le=10_000)] = None
    outsider: Knowledge = "schema"
    waive: tuple[CopyKind, ...] = ()

    @model_validator(mode="after")
    def _paired(self) -> Self:
        if (self.max_balanced_agreement is None) != (self.calls is None):
            raise ValueError("max_balanced_agreement and calls go together, so set both or neither")
        if self.waive and not self.covers_membership:
            raise ValueError("waive applies only beside max_auc or max_tpr_at_1pct_fpr")
        return self

    @property
    def covers_membership(self) -> bool:
        return self.max_auc is not None or self.max_tpr_at_1pct_fpr is not None


MAX_CALLS = 500_000


class Endpoint(Settings):
    """The section `[endpoint]`, which describes the API of a service to audit.

    A place in a JSON body is given as keys joined by dots, and "" is the body or entry itself. The
    defaults are those of KServe's V1 protocol.

    Parameters
    ----------
    max_calls : int, default=500_000
        The most rows to send in one audit.
    batch : int, default=1_000
        The most rows to send in one request.
    timeout : float, default=60
        The seconds to wait for an answer.
    retries : int, default=4
        How often a request that failed is sent again.
    token_env, token_header : str
        The environment variable that holds the token, and the header in which it is sent.
    predict, explain : str
        What is added to the path of the URL for each kind of request.
    instances : str
        Where the rows go in a request.
    rows : {"objects", "lists", "single"}, default="objects"
        The form of the rows. With "single", a request holds one object and no list.
    predictions, explanations : str
        Where an answer has its list with an entry for each row.
    class_, probabilities : str
        Where a prediction has these, as does a counterfactual if the service scores those. In a
        file, the first key is `class`.
    counterfactuals, instance : str
        Where an explanation has its counterfactuals, and where each of those has its row.
    """

    max_calls: Annotated[int, Field(ge=1)] = MAX_CALLS
    batch: Annotated[int, Field(ge=1, le=10_000)] = 1_000
    timeout: Annotated[float, Field(gt=0, le=3_600)] = 60
    retries: Annotated[int, Field(ge=0, le=20)] = 4
    token_env: str = "COUNTERLEAK_TOKEN"
    token_header: Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]+$")] = "Authorization"

    predict: str = ":predict"
    explain: str = ":explain"
    instances: str = "instances"
    rows: Literal["objects", "lists", "single"] = "objects"
    predictions: str = "predictions"
    explanations: str = "explanations"
    class_: Annotated[str, Field(alias="class")] = "class"
    probabilities: str = "probabilities"
    counterfactuals: str = "counterfactuals"
    instance: str = "instance"

    @property
    def is_kserve(self) -> bool:
        return self.predict == ":predict"


class Column(Settings):
    """A section `[columns.NAME]`, which describes one column.

    Parameters
    ----------
    kind : {"numeric", "integer", "categorical"}, optional
        By default, the kind is inferred from the values and the model.
    feature : bool, default=True
        Whether the column may be a feature.
    bounds : (float, float), optional
        A lowest and a highest value that anyone may know. A private fit pays nothing for them.
    categories : sequence, optional
        Categories that anyone may know. A private fit pays nothing for them.
    label : str, optional
        The column's name in a notice, such as "monthly income".
    unit : str, optional
        The unit of the column's numbers in a notice, such as "$" or "months".
    """

    kind: Kind | None = None
    feature: bool = True
    bounds: Bounds | None = None
    categories: Categories | None = None
    label: Annotated[str, Field(min_length=1)] | None = None
    unit: Annotated[str, Field(min_length=1)] | None = None


class Config(Settings):
    """The settings that all commands share, as a TOML file holds them.

    Parameters
    ----------
    format : int, default=1
        The version of the file format.
    columns : dict of str to Column, optional
        The kind and the public facts of each column.
    decision : Decision, optional
        How the model's outputs become a decision, and which class is favourable.
    constraints : Constraints, optional
        What a counterfactual may change.
    limits : Limits, optional
        What an audit must meet to pass.
    endpoint : Endpoint, optional
        The API of a service to audit.

    Examples
    --------
    >>> from counterleak import Config
    >>> config = Config.parse({"columns": {"postcode": {"kind": "categorical"}}})
    >>> config.kinds
    {'postcode': 'categorical'}
    """

    format: Literal[1] = 1
    columns: dict[str, Column] = {}  # noqa: RUF012 (pydantic copies defaults)
    decision: Decision = Decision()
    constraints: Constraints = Constraints()
    limits: Limits = Limits()
    endpoint: Endpoint = Endpoint()

    @property
    def kinds(self) -> dict[str, Kind]:
        """The kind of each column that has one declared, or implied by its other settings."""
        kinds = self.constraints.kinds
        for name, column in self.columns.items():
            if kind := column.kind or ("categorical" if column.categories else None):
                kinds[name] = kind
        return kinds

    @property
    def ignored(self) -> set[str]:
        """The columns that are declared to be no features."""
        return {name for name, column in self.columns.items() if not column.feature}

    def with_kinds(self, kinds: Mapping[str, Kind]) -> Self:
        """Return the config with these kinds for the columns that it gives none."""
        return self._with_column_setting("kind", kinds, self.kinds)

    def limiting_calls(self, calls: int | None) -> Endpoint:
        """Return the section `endpoint`, with `calls` as its limit unless that is None."""
        if calls is None:
            return self.endpoint
        changed = {"endpoint": self.endpoint.model_dump() | {"max_calls": calls}}
        return self.parse(changed, "The limit on calls").endpoint

    @property
    def public(self) -> Public:
        """The bounds and categories that anyone may know."""
        return Public(
            bounds={name: each.bounds for name, each in self.columns.items() if each.bounds},
            categories={
                name: each.categories for name, each in self.columns.items() if each.categories
            },
        )

    @property
    def text_categories(self) -> dict[Hashable, list[str]]:
        """The declared categories of the columns that hold text, whatever their rows are."""
        return {
            name: [str(each) for each in categories]
            for name, categories in self.public.categories.items()
            if is_list_of_text(categories)
        }

    def with_categories(self, lists: Mapping[str, Categories]) -> Self:
        """Return the config with these categories for the columns that it gives none."""
        return self._with_column_setting("categories", lists, self.public.categories)

    def _with_column_setting(
        self, key: str, values: Mapping[str, object], declared: Collection[str]
    ) -> Self:
        added = {
            name: self.columns.get(name, Column()).model_copy(update={key: value})
            for name, value in values.items()
            if name not in declared
        }
        return self.model_copy(update={"columns": self.columns | added})

    @classmethod
    def load(cls, path: str | os.PathLike[str], encoding: str | None = None) -> Self:
        """Read a config from a TOML file.

        Parameters
        ----------
        path : path
            The file to read.
        encoding : str, optional
            Its code page, if it is not Unicode.

        Returns
        -------
        Config
            The checked settings.

        Examples
        --------
        >>> from pathlib import Path
        >>> from counterleak import Config
        >>> _ = Path("limits.toml").write_text("limits.max_auc = 0.6")
        >>> Config.load("limits.toml").limits.max_auc
        0.6
        """
        path = Path(path)
        try:
            with accessing(path):
                content = tomllib.loads(decoded(path.read_bytes(), encoding, path))
        except tomllib.TOMLDecodeError as error:
            raise InputError(f"{path} is not valid TOML: {error}.") from None
        return cls.parse(content, str(path))

    @classmethod
    def parse(cls, content: object, source: str = "The config") -> Self:
        """Make a config from a dict of the same shape as the TOML file.

        Parameters
        ----------
        content : dict or Config
            The settings.
        source : str, default="The config"
            What an error calls them.

        Returns
        -------
        Config
            The checked settings.

        Raises
        ------
        InputError
            If a setting is not valid. The message lists every problem.

        Examples
        --------
        >>> from counterleak import Config
        >>> Config.parse({"constraints": {"frozen": ["age"]}}).constraints.frozen
        ('age',)
        """
        try:
            return cls.model_validate(content)
        except ValidationError as error:
            raise InputError(f"{source} is not valid: {problems(error)}.") from None


def is_list_of_text(categories: Sequence[object]) -> bool:
    """Tell whether a column with these declared categories holds text, whatever its rows are."""
    words = pd.Series([str(each) for each in categories], dtype=object)
    is_number = pd.to_numeric(words, errors="coerce").notna().all()
    return not is_number and not words.str.lower().isin(["true", "false"]).all()
