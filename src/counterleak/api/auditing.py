"""`counterleak.audit`: check the arguments, build the subject, run the auditor."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

import pandas as pd

from counterleak import extraction
from counterleak.api import provenance
from counterleak.api.attacks import with_builtin_attacks
from counterleak.api.cohorts import check_tables
from counterleak.api.data import choose_features, load_table
from counterleak.api.inputs import ConfigSource, ModelSource, names_in, open_config, open_model
from counterleak.api.releases import build_release
from counterleak.api.specs import build_explainer
from counterleak.api.subjects import build_subject
from counterleak.auditor.design import Options
from counterleak.auditor.run import CHECKS, run_audit, run_release_audit, steady
from counterleak.auditor.sampling import MAX_TARGETS, MIN_TARGETS
from counterleak.auditor.subject import GivenRelease, Subject
from counterleak.config import Config
from counterleak.core.errors import InputError, unknown
from counterleak.core.results.findings import Run
from counterleak.core.specs import Method, parse_spec
from counterleak.core.types import Progress
from counterleak.explainers import Explainer
from counterleak.report import Report
from counterleak.serving.policies import POLICIES

_MAX_JOBS = 256


def audit(
    model: Any,
    X_train: Any,
    X_holdout: Any = None,
    *,
    y_train: Any = None,
    y_holdout: Any = None,
    target: str | None = None,
    features: str | Sequence[str] | None = None,
    person: str | None = None,
    explainer: str | Explainer | Callable[[pd.DataFrame], Any] | None = None,
    released: Any = None,
    queries: Any = None,
    policies: str | Sequence[str] = (),
    checks: str | Sequence[str] = CHECKS,
    extraction_attacks: str | Sequence[str] = (),
    attacks: Any = (),
    group: str | None = None,
    quasi_identifiers: str | Sequence[str] = (),
    list_exposed: bool = False,
    max_targets: int = MAX_TARGETS,
    config: ConfigSource = None,
    seed: int = 0,
    jobs: int = 1,
    trust_pickle: bool = False,
    progress: Progress | None = None,
) -> Report:
    """Find out whether explanations of `model` reveal its training rows or help to copy it.

    Args:
        model: A fitted scikit-learn classifier or pipeline, or the path of one. To fit a stand-in
            instead, give "logistic", "mlp", "forest" or "boosting"; None means "mlp".
        X_train: The rows that the model was trained on: a DataFrame, an array, or the path of a
            CSV or Parquet file.
        X_holdout: Rows that the model never saw. For a stand-in it may be left out, and 40% of
            `X_train` is then held out.
        y_train: The true classes. A stand-in needs them, and they make the attacks stronger.
        y_holdout: The same for the holdout.
        target: The column that holds the true classes, in place of `y_train` and `y_holdout`.
        features: The columns to use. By default, those that the model reads, or else all.
        person: The column that says whose each row is. People are then tested, not rows.
        explainer: A spec such as "nice" (the default) or "dice-kdtree:k=3", or an explainer object.
            A copy of it is fitted on the training rows, unless it is fitted already. Or a function
            from a frame of queries to a frame of counterfactuals that is indexed by query.
        released: Counterfactuals from any tool, to audit in place of an explainer. Nothing is
            fitted then, and `model` may be None.
        queries: The rows that `released` answers.
        policies: What the service holds back, such as "round:decimals=2" or "labels-only".
        checks: "membership", "extraction" or both.
        extraction_attacks: Specs of those to run, in place of "adaptive", "kd" and "direct".
        attacks: Membership attacks of your own, as `Attack` objects or "module:attribute".
        group: A column to break the leak down by. It need not be a feature.
        quasi_identifiers: Features that an outsider could know of someone, for the linkage figures.
        list_exposed: Find the most exposed training rows, as `report.exposed_rows`.
        max_targets: The most members to test. A slow explainer needs fewer calls with fewer.
        config: A `Config`, a dict of the same shape, or the path of a TOML file.
        seed: The same seed and inputs give the same report.
        jobs: How many independent pieces of work run at once. It does not change the report.
        trust_pickle: Allow a model file that can run code when it is loaded.
        progress: Called with the name of each long step as it starts.

    Raises:
        InputError: If the input cannot be audited. The message names the cause.
    """
    progress = progress or (lambda step: None)
    settings = open_config(config)
    options = Options(
        seed=_whole("The seed", seed, 0),
        jobs=_whole("The number of jobs", jobs, 1, _MAX_JOBS),
        max_targets=_whole("The number of targets", max_targets, MIN_TARGETS, MAX_TARGETS),
        attacks=with_builtin_attacks(attacks),
        extraction=_parsed(extraction_attacks, extraction.ATTACKS, "extraction attack")
        or extraction.DEFAULT_ATTACKS,
        group=group,
        quasi_identifiers=list(dict.fromkeys(names_in(quasi_identifiers))),
        list_exposed=list_exposed,
    )
    checks = _checks(checks, settings, released is not None)
    if list_exposed and "membership" not in checks:
        raise InputError("Listing the exposed rows needs the membership check.")
    guards = _parsed(policies, POLICIES, "policy")
    if guards and released is not None:
        raise InputError("A policy applies to a service, and a release has none.")
    source = open_model(model, trust_pickle)
    _check_sources(source, model, X_holdout, explainer, released, queries)
    chosen: Any = "nice" if explainer is None else explainer
    if not callable(chosen) or isinstance(chosen, type):
        chosen = build_explainer(chosen, settings, options.seed)

    train = load_table(X_train, y_train, target, "the training data", source.text_columns)
    for name in settings.columns:
        if name != target and name not in map(str, train.rows.columns):
            raise unknown("column", name, train.rows.columns, train.what)
    text = [*source.text_columns, *train.rows.select_dtypes(["string", "object"]).columns]
    tables = {"train": train}
    if X_holdout is not None:
        tables["holdout"] = load_table(
            X_holdout, y_holdout, target, "the holdout", text, like=train
        )
    sides = [table.noting(person, group) for table in tables.values()]
    asked = None if features is None else names_in(features)
    if person is not None and person in (asked or ()):
        raise InputError(f"The person column {person!r} cannot also be a feature.")
    sides[0] = sides[0].only(choose_features(sides[0], asked, source.recorded_columns, target))
    check_tables(sides)

    with steady():
        audited: Subject | GivenRelease
        if released is None:
            audited = build_subject(source, chosen, sides, settings, options.seed, progress)
            audited = replace(audited, policies=guards)
            _check_quasi_identifiers(audited, options)
            findings, exposed = run_audit(audited, checks, settings.limits, options, progress)
        else:
            for role, rows in {"released": released, "queries": queries}.items():
                if rows is not None:
                    tables[role] = load_table(
                        rows, None, None, f"the {role} table", text, like=sides[0]
                    )
            given = None if model is None else source
            audited = build_release(
                tables["released"], tables.get("queries"), given, sides, settings, options.seed
            )
            _check_quasi_identifiers(audited, options)
            findings, exposed = run_release_audit(audited, settings.limits, options, progress)

    population, schema = audited.population, audited.population.schema
    read = (provenance.of_table(role, each.only(schema.columns)) for role, each in tables.items())
    run = Run(
        model=None if audited.model is None else source.name,
        stand_in=released is None and source.stand_in is not None,
        target=target,
        person=person,
        features=dict(zip(map(str, schema.columns), schema.kinds, strict=True)),
        training_rows=len(population.train),
        holdout_rows=len(population.holdout),
        holdout_given=X_holdout is not None,
        policies=tuple(policy.spec for policy in guards),
        checks=checks,
        seed=options.seed,
        config=settings.model_dump(mode="json", exclude_defaults=True),
        inputs=(*source.inputs, *read),
        versions=provenance.versions(),
    )
    return Report(findings, run, exposed)


def _parsed(
    specs: str | Sequence[str], kinds: Mapping[str, type[Method]], what: str
) -> tuple[Method, ...]:
    listing = [specs] if isinstance(specs, str) else specs
    return tuple(dict.fromkeys(parse_spec(spec, kinds, what) for spec in listing))


def _whole(what: str, value: object, least: int, most: int | None = None) -> int:
    if not isinstance(value, Integral) or not least <= int(value) <= (most or int(value)):
        bounds = f"{least} or more" if most is None else f"from {least} to {most:,}"
        raise InputError(f"{what} must be a whole number, {bounds}, not {value!r}.")
    return int(value)


def _check_sources(
    source: ModelSource, model: Any, holdout: Any, explainer: Any, released: Any, queries: Any
) -> None:
    if released is None and queries is not None:
        raise InputError("Queries belong to a release; give the released counterfactuals too.")
    if released is not None and explainer is not None:
        raise InputError("Give either an explainer or a release, not both.")
    if released is not None and model is not None and source.stand_in:
        raise InputError("Nothing is fitted to audit a release; give the real model or none.")
    if holdout is None and (released is not None or not source.stand_in):
        what = "model" if released is None else "release"
        saw = "it" if released is None else "the model and explainer"
        raise InputError(
            f"A given {what} needs a holdout: only you know which rows {saw} never saw."
        )


def _check_quasi_identifiers(audited: Subject | GivenRelease, options: Options) -> None:
    columns = audited.population.schema.columns
    for name in options.quasi_identifiers:
        if name not in columns:
            raise unknown("feature", name, columns)


def _checks(asked: str | Sequence[str], config: Config, is_release: bool) -> tuple[str, ...]:
    names = names_in(asked)
    for name in names or [""]:
        if name not in CHECKS:
            raise unknown("check", name, CHECKS)
    if is_release:
        if "membership" not in names or config.limits.calls or config.limits.min_validity:
            raise InputError(
                "A release can be checked for membership only, not extraction or validity."
            )
        return ("membership",)
    # A gate that skips one of its limits would pass for the wrong reason.
    limited = {"membership": config.limits.covers_membership, "extraction": config.limits.calls}
    for name in CHECKS:
        if limited[name] and name not in names:
            raise InputError(
                f"The config sets a limit on {name}, so that check cannot be left out."
            )
    return tuple(name for name in CHECKS if name in names)
