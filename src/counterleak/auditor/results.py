"""What an audit finds, and what it was run on. The field names are the keys of report.json."""

from dataclasses import dataclass
from typing import Any, Literal

from counterleak.auditor.extraction.results import Extraction
from counterleak.auditor.membership.results import Membership
from counterleak.pipeline.fingerprint import Fingerprint
from counterleak.pipeline.provenance import Input
from counterleak.privacy.results import Privacy
from counterleak.stats.intervals import Estimate

Outcome = Literal["met", "exceeded", "undecided"]


@dataclass(frozen=True)
class GroupQuality:
    """Who in one group is rejected, gets a way out, and at what cost.

    Attributes
    ----------
    label : str
        The group's value, or its quarter of a number.
    people : int
        Its holdout rows that were explained.
    rejected : float
        The share of those that is owed an explanation.
    validity : float or None
        The share of the rejected that gets one.
    distance, changed_features : float or None
        The mean size of their counterfactuals, as in `Quality`.
    """

    label: str
    people: int
    rejected: float
    validity: float | None
    distance: float | None
    changed_features: float | None


@dataclass(frozen=True)
class Quality:
    """How useful the explanations are. A figure that cannot be measured is None.

    Attributes
    ----------
    explainer : str
        The explainer's spec.
    queries : int
        The holdout rows that were owed an explanation.
    validity : float
        The share of those that got one which changes the decision.
    changed_features : float
        The mean number of features that a counterfactual changes.
    distance : float
        The mean sum of its changes, each over its feature's range, and 1 for a category.
    copies_of_training_rows, copies_by_chance : float
        The shares of counterfactuals, and of their queries, that equal a training row.
    prediction_gain : float
        The mean rise in the probability of the class that is reached.
    actionability : float
        The distance in standard deviations, so lower is easier.
    realism, realism_of_queries : float
        An autoencoder's error on the counterfactuals and on their queries. Lower is more realistic.
    diversity : float
        The mean distance between two counterfactuals of one query.
    survival : Estimate
        The share of the valid counterfactuals that are still valid once the model is trained again
        on 90% of its rows. None if it cannot be.
    group : str
        The column that `by_group` splits people by.
    by_group : tuple of GroupQuality
        The figures of each group of 40 or more people.
    by_group_p_value : float
        The p-value for all groups having the same validity.
    example_notices : tuple of str
        With a private explainer, the notices of up to three synthetic applicants.
    """

    explainer: str
    queries: int
    validity: float | None = None
    changed_features: float | None = None
    distance: float | None = None
    copies_of_training_rows: float | None = None
    copies_by_chance: float | None = None
    prediction_gain: float | None = None
    actionability: float | None = None
    realism: float | None = None
    realism_of_queries: float | None = None
    diversity: float | None = None
    survival: Estimate | None = None
    group: str | None = None
    by_group: tuple[GroupQuality, ...] = ()
    by_group_p_value: float | None = None
    example_notices: tuple[str, ...] = ()


@dataclass(frozen=True)
class LedgerTotal:
    """What all private fits on such rows have cost, by the ledger beside a saved explainer.

    Attributes
    ----------
    fits : int
        The fits that it lists, failed ones included.
    epsilon, delta : float
        The guarantee against someone who has seen the results of them all.
    """

    fits: int
    epsilon: float
    delta: float


@dataclass(frozen=True)
class DecisionSummary:
    """What the model decides for the holdout rows.

    Attributes
    ----------
    rule : str
        The decision rule, in words.
    favourable : str or None
        The class that people want.
    shares : dict of float
        The share of rows that is decided as each class.
    rejected : float or None
        The share outside the favourable class.
    refused : float
        The share that the model cannot score.
    accuracy : float or None
        The share that it decides correctly, if labels were given.
    """

    rule: str
    favourable: str | None
    shares: dict[str, float]
    rejected: float | None
    refused: float
    accuracy: float | None


@dataclass(frozen=True)
class LimitCheck:
    """One of the config's limits, compared with what was measured.

    Attributes
    ----------
    name : str
        The limit's key in the config, or "copies".
    limit : float
        Its value.
    measured : Estimate or None
        The figure that it limits.
    outcome : {"met", "exceeded", "undecided"}
        Whether the whole interval is on the good side of the limit, on the other, or on neither.
    calls : int or None
        The number of calls that a limit on extraction is for.
    """

    name: str
    limit: float
    measured: Estimate | None
    outcome: Outcome
    calls: int | None = None


@dataclass(frozen=True)
class Stopped:
    """How far an audit got before its endpoint failed.

    Attributes
    ----------
    reason : str
        What went wrong.
    calls, planned_calls : int
        The rows sent, retries included, and the most that the whole audit would have needed.
    finished_checks : tuple of str
        The checks that were done by then.
    """

    reason: str
    calls: int
    planned_calls: int
    finished_checks: tuple[str, ...]


@dataclass(frozen=True)
class Findings:
    """Everything that an audit measured.

    Attributes
    ----------
    decision : DecisionSummary or None
        What the model decides. None for a release that came without its model.
    explanations : Quality
        How useful the explanations are.
    checks : dict
        The result of each check that was run, by its name. report.json has each under that name.
    limits : tuple of LimitCheck
        The config's limits.
    exit_status : int
        0 to pass, 3 to fail and 4 if the audit cannot tell.
    privacy : Privacy or None
        The guarantee, if the explainer has one.
    stopped : Stopped or None
        Set if an endpoint failed before the audit was done.
    """

    decision: DecisionSummary | None
    explanations: Quality
    checks: dict[str, Any]
    limits: tuple[LimitCheck, ...]
    exit_status: int
    privacy: Privacy | None = None
    stopped: Stopped | None = None

    @property
    def membership(self) -> Membership | None:
        """The result of the membership check, or None if it was not run."""
        return self.checks.get("membership")

    @property
    def extraction(self) -> Extraction | None:
        """The result of the extraction check, or None if it was not run."""
        return self.checks.get("extraction")


@dataclass(frozen=True)
class Run:
    """What it takes to repeat an audit.

    Attributes
    ----------
    model : str or None
        The model's name, or the endpoint's address.
    stand_in : bool
        Whether the model is a built-in one, fitted in place of the user's.
    target, person : str or None
        The columns of the true class and of each row's person.
    features : dict of str
        The kind of each feature.
    left_out : dict of str
        The training table's other columns, each with the reason why it is no feature.
    notes : tuple of str
        What else was made of the columns and is worth a look.
    training_rows, holdout_rows : int
        The sizes of the two tables.
    holdout_given : bool
        False if the audit split one table itself.
    policies, checks : tuple of str
        The service's policies, and the checks that were asked for.
    seed : int
        The seed of all randomness but privacy noise.
    config : dict
        The settings that differ from the defaults.
    inputs : tuple of Input
        The SHA-256 of each table and file.
    versions : dict of str
        The versions of Python and the main libraries.
    date : str
        The day of the audit in UTC, as YYYY-MM-DD, or that of `SOURCE_DATE_EPOCH` if it is set.
    ledger : LedgerTotal or None
        For a saved explainer, the total of the ledger in its folder, if there is one.
    fingerprint : Fingerprint or None
        What `serve --signed-off` compares. None for a release, an endpoint or a function.
    """

    model: str | None
    stand_in: bool
    target: str | None
    person: str | None
    features: dict[str, str]
    left_out: dict[str, str]
    notes: tuple[str, ...]
    training_rows: int
    holdout_rows: int
    holdout_given: bool
    policies: tuple[str, ...]
    checks: tuple[str, ...]
    seed: int
    config: dict[str, Any]
    inputs: tuple[Input, ...]
    versions: dict[str, str]
    date: str = ""
    ledger: LedgerTotal | None = None
    fingerprint: Fingerprint | None = None

    @property
    def has_saved_explainer(self) -> bool:
        """Whether the explainer came from a file, so that the very one that ships was audited."""
        return any(each.role == "explainer" for each in self.inputs)
