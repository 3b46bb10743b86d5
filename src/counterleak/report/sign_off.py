"""Read the report of an audit that passed, and refuse any service but the one that it audited."""

import hashlib
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, StrictInt, ValidationError

from counterleak.auditor.checks import EXIT_STATUS
from counterleak.core.decision import problems
from counterleak.core.errors import InputError, listed
from counterleak.core.files import accessing
from counterleak.core.types import Notify
from counterleak.pipeline import Pipeline, provenance
from counterleak.pipeline.fingerprint import Fingerprint, fingerprint_of
from counterleak.report import FORMAT
from counterleak.serving.policies import Policy

# Single precision on two processors moves the checksum by about a tenth of this.
_CHECKSUM_TOLERANCE = 2e-7


class _Run(BaseModel):
    stand_in: bool
    config: dict[str, Any]
    inputs: tuple[provenance.Input, ...]
    versions: dict[str, str]
    fingerprint: Fingerprint | None = None


class _Explanations(BaseModel):
    explainer: str


class _Membership(BaseModel):
    verdict: str


class _Report(BaseModel):
    """The keys of report.json that a sign-off reads."""

    exit_status: StrictInt
    stopped: dict[str, Any] | None
    explanations: _Explanations
    membership: _Membership | None
    run: _Run


@dataclass(frozen=True)
class PassedAudit:
    """An audit that passed, of a model and an explainer that can be recognised again."""

    path: Path
    sha256: str
    fingerprint: Fingerprint
    limits: object
    versions: Mapping[str, str]

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read report.json, and raise InputError unless it can sign off a server."""
        with accessing(path):
            data = path.read_bytes()
        report = _parsed(data, path)
        if objection := _objection(report):
            raise InputError(f"{path} cannot sign off a server: {objection}.")
        run = report.run
        assert run.fingerprint is not None
        digest = hashlib.sha256(data).hexdigest()
        return cls(path, digest, run.fingerprint, run.config.get("limits", {}), run.versions)

    def check(self, pipeline: Pipeline, policies: Sequence[Policy], notify: Notify) -> None:
        """Raise InputError, naming every difference, unless the pipeline is the audited one."""
        [chosen] = pipeline.chosen
        if chosen.private and not chosen.saved:
            # This comes first, because such a pipeline may have no rows to take a fingerprint of.
            differences = [
                f"the explainer {chosen.option} is not a saved file, so give the audited one with "
                "--explainer (explainer=)"
            ]
        else:
            running = fingerprint_of(pipeline, chosen, policies)
            differences = list(_differences(running, self.fingerprint))
        limits = pipeline.config.limits.model_dump(mode="json", exclude_defaults=True)
        if limits and limits != self.limits:
            differences.append(_contrast("the config's limits are", limits, self.limits))
        if differences:
            raise InputError(f"This is not what {self.path} audited: {'; '.join(differences)}.")
        notify(f"Signed off by {self.path}, which has the SHA-256 {self.sha256}.")
        if changed := _differing(provenance.versions(), self.versions):
            notify(f"The audit ran with other versions of {listed(changed)}.")


def _parsed(data: bytes, path: Path) -> _Report:
    try:
        content = json.loads(data)
    except (ValueError, RecursionError):
        content = None
    if isinstance(content, dict) and "candidates" in content:
        raise InputError(
            f"{path} is the report of a comparison; audit the explainer that you chose, and give "
            "that report to --signed-off (signed_off=)."
        )
    if not isinstance(content, dict) or not {"format", "run"} <= content.keys():
        raise InputError(
            f"{path} is not the report.json of an audit, or it is cut short; "
            "change --signed-off (signed_off=)."
        )
    if content["format"] != FORMAT:
        raise InputError(f"{path} is in a newer format than this counterleak reads; upgrade it.")
    try:
        return _Report.model_validate(content)
    except ValidationError as error:
        raise InputError(f"{path} is damaged ({problems(error)}); audit again.") from None


def _objection(report: _Report) -> str | None:
    """Return why a report vouches for no server at all, or None."""
    run, audited = report.run, report.run.fingerprint
    theirs, ours = run.versions.get("counterleak"), provenance.versions()["counterleak"]
    again = "audit the model and the explainer that you will serve"
    if report.stopped is not None:
        return f"its audit was cut short; {again}"
    if report.exit_status != EXIT_STATUS["met"]:
        outcome = "could not tell" if report.exit_status == EXIT_STATUS["undecided"] else "failed"
        return f"its audit {outcome} (exit status {report.exit_status}); see its report.html"
    if report.membership is None:
        return "its audit left out the membership check; include that in --checks (checks=)"
    if any(each.role == "released" for each in run.inputs):
        return f"it is the audit of a release; {again}"
    if report.explanations.explainer == "endpoint":
        return f"it is the audit of an endpoint, whose files it could not see; {again}"
    if "fingerprint" not in run.model_fields_set:
        return "an earlier counterleak wrote it, which recorded too little; audit again"
    if theirs != ours:
        return f"counterleak {theirs} wrote it, and {ours} may answer differently; audit again"
    if audited is None:
        return f"its explainer was a function, which cannot be served; {again}"
    if audited.model is None:
        kind = "a stand-in" if run.stand_in else "an object or module:attribute"
        return (
            f"its model was {kind}, which cannot be recognised again; "
            "save the model to a file, and audit that"
        )
    if audited.explainer is None:
        return (
            f"its explainer {audited.spec} was a private fit that was not kept, a fitted object or "
            "a class of your own, which cannot be made again; audit a file from counterleak fit, "
            "or the spec of an explainer that is not private"
        )
    return None


def _differences(running: Fingerprint, audited: Fingerprint) -> Iterator[str]:
    """Describe each way in which the service differs from the audited one."""
    if running.model is None:
        yield "the model is not from a file, so give the audited one with --model (model=)"
    elif running.model != audited.model:
        yield _contrast("the model's SHA-256 is", running.model, audited.model)
    yield from (of_explainer := list(_explainer_differences(running, audited)))
    if features := _differing(running.features, audited.features):
        yield f"the features or their kinds differ in {listed(features)}"
    for what, ours, theirs in (
        ("the classes are", running.classes, audited.classes),
        ("the decision rule is", running.decision, audited.decision),
        ("the policies are", running.policies, audited.policies),
    ):
        if ours != theirs:
            yield _contrast(what, ours, theirs)
    if constraints := _differing(running.constraints, audited.constraints):
        yield f"the constraints differ in {listed(constraints)}"
    if of_explainer or features or running.model != audited.model:
        return
    if running.explainer != audited.explainer and not constraints:
        yield _contrast("the explainer's SHA-256 is", running.explainer, audited.explainer)
    elif not _is_close(running.model_checksum, audited.model_checksum):
        yield (
            "the model's file is the same but its probabilities are not, so code that it calls, "
            "a library or the config's categories have changed"
        )


def _explainer_differences(running: Fingerprint, audited: Fingerprint) -> Iterator[str]:
    if running.explainer is None:
        yield "the explainer is a fitted object or a class of your own"
    elif running.spec != audited.spec:
        yield _contrast("the explainer is", running.spec, audited.spec)
    elif running.training_rows is None:
        if running.explainer != audited.explainer:
            yield _contrast("the explainer's SHA-256 is", running.explainer, audited.explainer)
    else:
        if running.training_rows != audited.training_rows:
            yield f"the training rows or labels that {running.spec} answers from differ"
        if running.seed != audited.seed:
            yield _contrast("the seed is", running.seed, audited.seed)


def _is_close(ours: float | None, theirs: float | None) -> bool:
    if ours is None or theirs is None:
        return False
    return math.isclose(ours, theirs, rel_tol=0, abs_tol=_CHECKSUM_TOLERANCE)


def _differing(ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> list[str]:
    return [key for key in {**ours, **theirs} if ours.get(key) != theirs.get(key)]


def _contrast(what: str, ours: object, theirs: object) -> str:
    return f"{what} {_written(ours)} here, but {_written(theirs)} in the audit"


def _written(setting: object) -> str:
    if isinstance(setting, Mapping):
        return " ".join(f"{key}={value}" for key, value in setting.items()) or "the default"
    return (", ".join(setting) or "none") if isinstance(setting, tuple) else str(setting)
