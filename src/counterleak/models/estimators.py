"""Any fitted classifier, pipeline or prediction function as a `Model`."""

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
from counterleak.models import codes
from counterleak.models.adapters import Adapter, Function, adapted
from counterleak.models.adapters.base import no_classifier
from counterleak.models.inspection import (
    FIRST_ROWS,
    can_predict,
    check_coverage_is_clear,
    encoded_columns,
    learnt_categories,
    may_have_own_rule,
    needed_columns,
    network_weights_of,
    recorded_columns,
)
from counterleak.models.model import Model
from counterleak.models.naming import class_names
from counterleak.models.refusals import failing
from counterleak.models.signature import MAX_CLASSES, schema_for

# Rows on which to look for a rule of the model's own. A plain network has none to find.
_CHECKED_ROWS, _CHECKED_FOR_NETWORKS = 5_000, 500
_CHECKED_PER_LABEL = 100
_SIFTED_ROWS = 200


def prepared(model: Any, rows: pd.DataFrame) -> Any:
    """The model with scikit-learn's face, and with the column names of `rows`."""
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
    """Check the estimator on its training `rows`, whose dtypes it is given from then on.

    Args:
        labels: The rows' true classes, which name those of a model that only numbers them.
        categories: By column, the declared categories, for a model that reads their codes.
        private: Whether the rows are for a private fit, which may take no list from their values.
        synthetic: Whether the rows are a saved explainer's, which lack the rare categories and
            may hold combinations that the model refuses.
    """
    estimator = prepared(estimator, rows)
    foreign = isinstance(estimator, Adapter)
    rows, kinds = _features(estimator, rows, kinds)
    declared = codes.declared_lists(rows, categories or {})
    if private and not synthetic:
        check_coverage_is_clear(estimator, rows)
    if synthetic:
        rows = codes.with_lists(rows, declared)
    if foreign:
        for j in estimator.unlisted:
            estimator.lists[j] = codes.list_for(rows.iloc[:, j], declared, private, synthetic)
    scorer = _Scorer.of(estimator, rows, kinds, decides=rule.threshold is None)
    sample = _checked(rows, labels, _sample_size(scorer))
    try:
        seen = _tried(scorer, rows, sample, labels, rule)
    except InputError:
        if not synthetic:
            raise
        if not len(sample := _accepted(scorer, rows)):
            # A model with an input for each category takes no row while one is lacking.
            for name in rows.select_dtypes("category"):
                codes.list_for(rows[name], declared, private, synthetic)
            raise
        seen = _tried(scorer, rows.iloc[sample], np.arange(len(sample)), None, rule)
    graded = estimator.form != "classes" if foreign else hasattr(estimator, "predict_proba")
    if rule.threshold is not None and not graded:
        raise InputError("A decision threshold needs probabilities, and the model gives none.")
    truth = None if labels is None else labels.iloc[sample]
    schema = schema_for(
        rows, kinds, class_names(estimator.classes_, rule, truth, seen.probabilities), rule
    )
    model = _Wrapped(schema, scorer, rows, rule)
    model.adapt(scorer, rows.iloc[sample], seen)
    if private or synthetic:
        for name in model.coded_columns:
            codes.list_for(rows[name], declared, private, synthetic)
    return model


class _Wrapped(Model):
    """The user's estimator. All that is adapted to rows is adapted again by `knowing`."""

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
        self._adapted = scorer

    @property
    def coded_columns(self) -> list[Hashable]:
        return self._adapted.coded

    def knowing(self, rows: pd.DataFrame) -> Self:
        model, own = super().knowing(rows), self._adapted
        # A `category` dtype stays, since its list tells the model what each code stands for.
        typed = rows.copy(deep=False)
        for name, column in own.template.select_dtypes("category").items():
            typed[name] = cast(rows[name], column.dtype)
        kinds = dict(zip(map(str, self.schema.columns), self.schema.kinds, strict=True))
        scorer = _Scorer.of(own.estimator, typed, kinds, decides=self.rule.threshold is None)
        model._dtypes = typed.dtypes.tolist()
        model._scorer, sample = scorer, rows.iloc[_checked(rows, None, _sample_size(scorer))]
        model.adapt(scorer, sample, model.predict(sample))
        return model

    def adapt(self, scorer: "_Scorer", sample: pd.DataFrame, seen: Predictions) -> None:
        """Find which columns are read by their codes, and whether `predict` must be called."""
        estimator, scored = scorer.estimator, seen.classes != REFUSED
        # Calling predict as well doubles the cost, so it is kept only where it may matter.
        differs = (seen.classes != seen.probabilities.argmax(axis=1))[scored].any()
        decides = scorer.decides and bool(differs or may_have_own_rule(estimator))
        scorer = replace(scorer, decides=decides)
        if isinstance(estimator, Function) or not isinstance(estimator, Adapter):
            inputs = cast_like(sample[scored], scorer.template)
            coded = codes.read_by_code(
                lambda rows: replace(scorer, template=rows.iloc[:0])(rows), inputs
            )
            scorer = replace(scorer, coded=coded)
        self._scorer = self._adapted = scorer
        self.network_weights = None if decides else network_weights_of(estimator, scorer.inputs)


def _tried(
    scorer: "_Scorer", rows: pd.DataFrame, sample: Ints, labels: pd.Series | None, rule: Decision
) -> Predictions:
    """The predictions for the `sample` of `rows`, or an error that says why there are none."""
    estimator, checked = scorer.estimator, rows.iloc[sample]
    try:
        if isinstance(estimator, Adapter):
            studied = checked.iloc[:FIRST_ROWS] if estimator.is_described else _stable_sample(rows)
            with warnings.catch_warnings(action="ignore"):
                estimator.study(studied, labels, rule)
        probabilities, decided = scorer(checked)
    except InputError:
        raise
    except Exception as error:
        raise _misfit(scorer, checked, error) from None
    if not np.isfinite(probabilities).all():
        raise _misfit(scorer, checked, ValueError("it gives no probability for some rows"))
    if decided is not None and (decided == REFUSED).any():
        raise InputError(
            "The model's predict gives values that are not among its classes; "
            "give a function that returns only the decision."
        )
    return Predictions(probabilities.argmax(axis=1) if decided is None else decided, probabilities)


def _accepted(scorer: "_Scorer", rows: pd.DataFrame) -> Ints:
    """Positions of some rows that the estimator takes."""
    first = np.arange(min(len(rows), _SIFTED_ROWS))

    def accepts(some: Ints) -> bool:
        return can_predict(scorer.estimator, scorer.inputs(rows.iloc[some]))

    return np.setdiff1d(first, failing(accepts, first, alike=True))


def _sample_size(scorer: "_Scorer") -> int:
    estimator = scorer.estimator
    is_network = not isinstance(estimator, Adapter) and network_weights_of(estimator, scorer.inputs)
    return _CHECKED_FOR_NETWORKS if is_network else _CHECKED_ROWS


def _stable_sample(rows: pd.DataFrame) -> pd.DataFrame:
    """A sample in which one more row, wherever it is added, replaces at most one."""
    if len(rows) <= _CHECKED_ROWS:
        return rows
    hashes = pd.util.hash_pandas_object(rows, index=False).to_numpy()
    # Copies of a row are told apart, or else a few of them could fill the sample.
    copies = pd.Series(hashes).groupby(hashes, sort=False).cumcount().to_numpy(np.uint64)
    keys = pd.util.hash_array(hashes + copies)
    return rows.iloc[np.sort(np.argpartition(keys, _CHECKED_ROWS)[:_CHECKED_ROWS])]


def _none_columns(estimator: Any, rows: pd.DataFrame) -> list[Hashable]:
    """The columns whose missing values are None: as the encoder has it, or else as in `rows`."""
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
    """The columns that the estimator reads, in its order, and `kinds` with those it encodes."""
    names = needed_columns(estimator, rows)
    rows = select_columns(rows, names or rows.columns, "the training data")
    expected = getattr(estimator, "n_features_in_", None)
    if not names and expected not in (None, rows.shape[1]):
        raise InputError(
            f"The model was fitted on {expected} unnamed features, but the data has "
            f"{rows.shape[1]}; choose the features, in the model's order."
        )
    if not len(rows):
        raise InputError("The training data has no rows.")
    listed_at = list(estimator.lists) if isinstance(estimator, Adapter) else []
    encoded = [*encoded_columns(estimator, rows), *rows.columns[listed_at]]
    kinds = {**dict.fromkeys(map(str, encoded), "categorical"), **kinds}
    schema = Schema(tuple(rows.columns), infer_kinds(rows, kinds), classes=())
    return schema.select(rows, "the training data"), kinds


def _checked(rows: pd.DataFrame, labels: pd.Series | None, count: int) -> Ints:
    """Positions of about `count` rows, of each column's first gap, and of some of every label."""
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
        """The rows to score apart, because another row's value has turned their 3 into 3.0."""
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


def _misfit(scorer: _Scorer, rows: pd.DataFrame, error: Exception) -> InputError:
    """Name the columns at fault where a simple trial shows them."""
    gaps = rows.columns[rows.isna().any()]
    if len(gaps) and can_predict(scorer.estimator, scorer.inputs(rows.dropna())):
        return InputError(
            f"The model does not accept the missing values in {listed(gaps)}; "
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
