"""Wrap any fitted classifier, pipeline or prediction function as a `Model`."""

import warnings
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import special

from counterleak.core.decision import Decision
from counterleak.core.dtypes import cast, cast_like, none_columns
from counterleak.core.errors import InputError, listed, redacted
from counterleak.core.schema import Kind, Schema, class_name, infer_kinds, select_columns
from counterleak.core.service import REFUSED, Predictions
from counterleak.core.types import Bools, Floats, Ints
from counterleak.models.adapters import Adapter, Function, adapted
from counterleak.models.adapters.base import no_classifier
from counterleak.models.inspection import (
    FIRST_ROWS,
    can_predict,
    categories_in_code_order,
    check_coverage_is_clear,
    declared_categories,
    encoded_columns,
    learnt_categories,
    may_have_own_rule,
    needed_columns,
    network_weights_of,
    read_by_code,
    recorded_columns,
    with_categories,
)
from counterleak.models.model import Model, Source, failing_cases
from counterleak.models.signature import MAX_CLASSES, class_names, schema_for

# How many rows are checked for a decision rule of the model's own. A plain network has none.
_CHECKED_ROWS, _CHECKED_FOR_NETWORKS = 5_000, 500
_CHECKED_PER_LABEL = 100
_TRIED_SYNTHETIC_ROWS = 200


def prepared(model: Any, rows: pd.DataFrame) -> Any:
    """Return the model with scikit-learn's attributes, and with the column names of `rows`."""
    estimator = adapted(model)
    if isinstance(estimator, Adapter):
        return estimator.matched(rows)
    if getattr(estimator, "classes_", None) is None or not hasattr(estimator, "predict"):
        raise no_classifier(estimator)
    if np.ndim(estimator.classes_[0]):
        raise InputError("The model has several outputs; give a classifier with one target.")
    return estimator


def wrap(
    estimator: Any,
    rows: pd.DataFrame,
    kinds: Mapping[str, Kind],
    rule: Decision,
    labels: pd.Series | None = None,
    *,
    categories: Mapping[Any, Sequence[Any]] | None = None,
    private: bool = False,
    synthetic: bool = False,
) -> Model:
    """Check an estimator on its training rows, and wrap it as a `Model`.

    Parameters
    ----------
    estimator : object
        A fitted classifier, pipeline or prediction function.
    rows : DataFrame
        Its training rows. From then on, it is given rows with their dtypes.
    kinds : mapping
        The declared kind of each column, by name.
    rule : Decision
        Turns probabilities into decisions.
    labels : Series, optional
        The rows' true classes, which name those of a model that only numbers them.
    categories : mapping, optional
        The declared categories of each column, for a model that reads their codes.
    private : bool, default=False
        Whether the rows are for a private fit, which may take no list from their values.
    synthetic : bool, default=False
        Whether the rows are a saved explainer's, which lack the rare categories and may hold
        combinations that the model refuses.

    Returns
    -------
    Model
        The estimator with its schema and decision rule.
    """
    estimator = prepared(estimator, rows)
    is_adapter = isinstance(estimator, Adapter)
    rows, kinds = _features(estimator, rows, kinds)
    declared = declared_categories(rows, categories or {})
    if private and not synthetic:
        check_coverage_is_clear(estimator, rows)
    if synthetic:
        rows = with_categories(rows, declared)
    if is_adapter:
        for j in estimator.unlisted:
            estimator.lists[j] = categories_in_code_order(
                rows.iloc[:, j], declared, private, synthetic
            )
    scorer = _Scorer.of(estimator, rows, kinds, decides=rule.threshold is None)
    sample = _sample_positions(rows, labels, _sample_size(scorer))
    try:
        predictions = _trial_predictions(scorer, rows, sample, labels, rule)
    except InputError:
        if not synthetic:
            raise
        if not len(sample := _accepted(scorer, rows)):
            # A model with an input for each category takes no row while one is lacking.
            for name in rows.select_dtypes("category"):
                categories_in_code_order(rows[name], declared, private, synthetic)
            raise
        predictions = _trial_predictions(
            scorer, rows.iloc[sample], np.arange(len(sample)), None, rule
        )
    has_probabilities = (
        estimator.form != "classes" if is_adapter else hasattr(estimator, "predict_proba")
    )
    if rule.threshold is not None and not has_probabilities:
        raise InputError(
            "A threshold needs probabilities, and the model gives none; remove `threshold`."
        )
    truth = None if labels is None else labels.iloc[sample]
    schema = schema_for(
        rows, kinds, class_names(estimator.classes_, rule, truth, predictions.probabilities), rule
    )
    model = _Wrapped(schema, scorer, rows, rule)
    model.spellings = encoded_columns(estimator, rows)
    model.adapt(scorer, rows.iloc[sample], predictions)
    if private or synthetic:
        for name in model.adapted_scorer.coded:
            categories_in_code_order(rows[name], declared, private, synthetic)
    return model


class _Wrapped(Model):
    """The user's estimator. Other reference rows replace all that was derived from its own."""

    def __init__(
        self, schema: Schema, scorer: "_Scorer", rows: pd.DataFrame, rule: Decision
    ) -> None:
        learnt = learnt_categories(scorer.estimator)
        known = {
            j: set(map(class_name, learnt[name]))
            for j, name in enumerate(schema.columns)
            if name in learnt
        }
        super().__init__(schema, scorer, rows, rule, typed=True, listed=known)
        self.adapted_scorer = scorer

    def with_reference_rows(self, rows: pd.DataFrame) -> Self:
        model, own = super().with_reference_rows(rows), self.adapted_scorer
        # A `category` dtype stays, since its list tells the model what each code stands for.
        typed = rows.copy(deep=False)
        for name, column in own.template.select_dtypes("category").items():
            typed[name] = cast(rows[name], column.dtype)
        kinds = dict(zip(map(str, self.schema.columns), self.schema.kinds, strict=True))
        scorer = _Scorer.of(own.estimator, typed, kinds, decides=self.rule.threshold is None)
        model._dtypes = typed.dtypes.tolist()
        model._scorer, sample = (
            scorer,
            rows.iloc[_sample_positions(rows, None, _sample_size(scorer))],
        )
        model.adapt(scorer, sample, model.predict(sample))
        return model

    def adapt(self, scorer: "_Scorer", sample: pd.DataFrame, predictions: Predictions) -> None:
        """Find which columns are read by their codes, and whether `predict` must be called."""
        estimator, scored = scorer.estimator, predictions.classes != REFUSED
        # Calling predict as well doubles the cost, so it is kept only where it may matter.
        differs = (predictions.classes != predictions.probabilities.argmax(axis=1))[scored].any()
        decides = scorer.decides and bool(differs or may_have_own_rule(estimator))
        scorer = replace(scorer, decides=decides)
        if isinstance(estimator, Function) or not isinstance(estimator, Adapter):
            inputs = cast_like(sample[scored], scorer.template)
            coded = read_by_code(lambda rows: replace(scorer, template=rows.iloc[:0])(rows), inputs)
            scorer = replace(scorer, coded=coded)
        self._scorer = self.adapted_scorer = scorer
        self.source = Source(estimator, scorer.inputs)
        self.network_weights = None if decides else network_weights_of(estimator, scorer.inputs)


def _trial_predictions(
    scorer: "_Scorer", rows: pd.DataFrame, sample: Ints, labels: pd.Series | None, rule: Decision
) -> Predictions:
    """Predict the `sample` of `rows`, or raise an error that says why the model cannot."""
    estimator, checked = scorer.estimator, rows.iloc[sample]
    try:
        if isinstance(estimator, Adapter):
            examples = checked.iloc[:FIRST_ROWS] if estimator.is_described else _stable_sample(rows)
            with warnings.catch_warnings(action="ignore"):
                estimator.infer_outputs(examples, labels, rule)
        probabilities, decided = scorer(checked)
    except InputError:
        raise
    except Exception as error:
        raise _mismatch_error(scorer, checked, error) from None
    if not np.isfinite(probabilities).all():
        raise _mismatch_error(scorer, checked, ValueError("it gives no probability for some rows"))
    if decided is not None and (decided == REFUSED).any():
        raise InputError(
            "The model's predict gives values that are not among its classes; "
            "give a function that returns only the decision."
        )
    return Predictions(probabilities.argmax(axis=1) if decided is None else decided, probabilities)


def _accepted(scorer: "_Scorer", rows: pd.DataFrame) -> Ints:
    """Return the positions of some rows that the estimator accepts."""
    first = np.arange(min(len(rows), _TRIED_SYNTHETIC_ROWS))

    def accepts(some: Ints) -> bool:
        return can_predict(scorer.estimator, scorer.inputs(rows.iloc[some]))

    return np.setdiff1d(first, failing_cases(accepts, first, alike=True))


def _sample_size(scorer: "_Scorer") -> int:
    estimator = scorer.estimator
    is_network = not isinstance(estimator, Adapter) and network_weights_of(estimator, scorer.inputs)
    return _CHECKED_FOR_NETWORKS if is_network else _CHECKED_ROWS


def _stable_sample(rows: pd.DataFrame) -> pd.DataFrame:
    """Sample rows so that adding one row, at any position, replaces at most one in the sample."""
    if len(rows) <= _CHECKED_ROWS:
        return rows
    hashes = pd.util.hash_pandas_object(rows, index=False).to_numpy()
    # Duplicates of a row get different keys, or a few rows could fill the sample.
    occurrence = pd.Series(hashes).groupby(hashes, sort=False).cumcount().to_numpy(np.uint64)
    keys = pd.util.hash_array(hashes + occurrence)
    return rows.iloc[np.sort(np.argpartition(keys, _CHECKED_ROWS)[:_CHECKED_ROWS])]


def _none_columns(estimator: Any, rows: pd.DataFrame) -> list[Hashable]:
    """Return the columns whose missing value is None, by the encoder or else by `rows`."""
    learnt, found = learnt_categories(estimator), none_columns(rows)
    missing = {
        name: [each is None for each in learnt.get(name, ()) if pd.isna(each)] for name in rows
    }
    return [
        name for name in rows if (missing[name][0] if len(missing[name]) == 1 else name in found)
    ]


def _features(
    estimator: Any, rows: pd.DataFrame, kinds: Mapping[str, Kind]
) -> tuple[pd.DataFrame, Mapping[str, Kind]]:
    """Return the columns that the estimator reads, and `kinds` with those that it encodes."""
    names = needed_columns(estimator, rows)
    rows = select_columns(rows, names or rows.columns, "the training data")
    expected = getattr(estimator, "n_features_in_", None)
    if not names and expected not in (None, rows.shape[1]):
        raise InputError(
            f"The model was fitted on {expected} unnamed features, but the data has "
            f"{rows.shape[1]}; list them in --features, in the model's order."
        )
    if not len(rows):
        raise InputError("The training data has no rows.")
    listed_at = list(estimator.lists) if isinstance(estimator, Adapter) else []
    encoded = [*encoded_columns(estimator, rows), *rows.columns[listed_at]]
    kinds = {**dict.fromkeys(map(str, encoded), "categorical"), **kinds}
    schema = Schema(tuple(rows.columns), infer_kinds(rows, kinds), classes=())
    return schema.select(rows, "the training data"), kinds


def _sample_positions(rows: pd.DataFrame, labels: pd.Series | None, count: int) -> Ints:
    """Pick about `count` rows, each column's first missing value, and some of every label."""
    picked = [np.arange(0, len(rows), 1 + len(rows) // count), rows.isna().to_numpy().argmax(0)]
    picked.append(np.arange(min(len(rows), FIRST_ROWS)))
    if labels is not None:
        classes = pd.factorize(labels)[0]
        picked += [
            np.flatnonzero(classes == n)[:_CHECKED_PER_LABEL]
            for n in range(min(classes.max() + 1, MAX_CLASSES))
        ]
    return np.unique(np.concatenate(picked))


@dataclass(frozen=True, repr=False)
class _Scorer:
    """Call an estimator with rows in the form that it was trained on."""

    estimator: Any
    template: pd.DataFrame
    nones: list[Hashable]
    as_array: bool
    # Categorical columns that are stored as numbers or flags.
    numbered: list[Hashable]
    # Columns that are read by their codes, so that a category outside the dtype has no meaning.
    coded: list[Hashable]
    decides: bool

    @classmethod
    def of(
        cls, estimator: Any, rows: pd.DataFrame, kinds: Mapping[str, Kind], decides: bool
    ) -> Self:
        # scikit-learn records only names that are text, so without them it was given an array.
        unnamed = hasattr(estimator, "n_features_in_") and not recorded_columns(estimator)
        as_array = (
            unnamed and not isinstance(estimator, Adapter) and isinstance(rows.columns[0], str)
        )
        numbered = [
            name
            for name, dtype in rows.dtypes.items()
            if dtype.kind == "b" or (dtype.kind in "iu" and kinds.get(str(name)) == "categorical")
        ]
        nones = _none_columns(estimator, rows)
        return cls(estimator, rows.iloc[:0], nones, as_array, numbered, [], decides)

    def __call__(self, rows: pd.DataFrame) -> tuple[Floats, Ints | None]:
        rows = cast_like(rows, self.template)
        if (fitting := self._fitting(rows)) is not None:
            (first, decided), (second, more) = self(rows[fitting]), self(rows[~fitting])
            order = np.argsort(np.argsort(~fitting, kind="stable"))
            both = None if decided is None or more is None else np.append(decided, more)[order]
            return np.vstack([first, second])[order], both
        inputs = self._inputs(rows)
        # Attacks send odd rows on purpose, and these warnings would quote their values.
        with warnings.catch_warnings(action="ignore"):
            if isinstance(self.estimator, Adapter):
                return self.estimator.scored(inputs, self.decides)
            return self._probabilities(inputs), self._decisions(inputs) if self.decides else None

    def inputs(self, rows: pd.DataFrame) -> Any:
        return self._inputs(cast_like(rows, self.template))

    def _inputs(self, rows: pd.DataFrame) -> Any:
        for name in self.coded:
            if len(rows[name].cat.categories) != len(self.template[name].cat.categories):
                raise ValueError("a category has no code")
        for name in self.nones:
            rows = rows.copy(deep=False)
            rows[name] = rows[name].astype(object).where(rows[name].notna(), None)
        return rows.to_numpy() if self.as_array else rows

    def _fitting(self, rows: pd.DataFrame) -> Bools | None:
        """Find rows to score apart, because another row's value has turned their 3 into 3.0."""
        for name in self.numbered:
            if rows[name].dtype != (dtype := self.template[name].dtype):
                positions, values = pd.factorize(rows[name], use_na_sentinel=False)
                fits = [cast(pd.Series([v], dtype=object), dtype).dtype == dtype for v in values]
                if any(fits) and not all(fits):
                    return np.asarray(np.array(fits)[positions])
        return None

    def _decisions(self, inputs: Any) -> Ints:
        decided = np.ravel(self.estimator.predict(inputs))
        classes = pd.Index(self.estimator.classes_)
        if decided.dtype == bool and len(classes) == 2 and classes.inferred_type != "boolean":
            return decided.astype(np.intp)
        return np.asarray(classes.get_indexer(pd.Index(decided)))

    def _probabilities(self, inputs: Any) -> Floats:
        if hasattr(self.estimator, "predict_proba"):
            return np.asarray(self.estimator.predict_proba(inputs), dtype=float)
        count = len(self.estimator.classes_)
        if hasattr(self.estimator, "decision_function"):
            margins = np.asarray(self.estimator.decision_function(inputs), dtype=float)
            if margins.ndim == 1:
                margins = np.column_stack([np.zeros_like(margins), margins])
            if margins.shape[1] == count:
                return np.asarray(special.softmax(margins, axis=1))
        return np.eye(count)[self._decisions(inputs)]


def _mismatch_error(scorer: _Scorer, rows: pd.DataFrame, error: Exception) -> InputError:
    """Build the error for rows that the model refuses, naming the columns if a trial shows them."""
    incomplete = rows.columns[rows.isna().any()]
    if len(incomplete) and can_predict(scorer.estimator, scorer.inputs(rows.dropna())):
        return InputError(
            f"The model does not accept the missing values in {listed(incomplete)}; "
            "give the rows as it was trained on them, or a pipeline that fills them in."
        )
    known = encoded_columns(scorer.estimator, rows)
    text = [n for n in rows.select_dtypes(exclude=["number", "bool"]).columns if n not in known]
    zeroed = rows.copy()
    zeroed[text] = 0.0
    if text and can_predict(scorer.estimator, scorer.inputs(zeroed)):
        return InputError(
            f"The model expects numbers, but there is text in {listed(text)}; "
            "correct those cells, or give the whole pipeline with its encoders."
        )
    return InputError(f"The model does not fit the data ({redacted(error)}).")
