"""The rule that turns a model's probabilities into a decision."""

from typing import Annotated, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from counterleak.core.schema import class_name, class_position
from counterleak.core.types import Floats, Ints

Label = str | bool | int | float
Outputs = Literal["probabilities", "logits", "classes"]


class Settings(BaseModel):
    """A section of the config file: immutable, and an unknown key is an error."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", validate_by_name=True, serialize_by_alias=True
    )


def problems(error: ValidationError) -> str:
    """Every problem that pydantic found, on one line."""
    plain = {
        "extra_forbidden": "there is no such setting",
        "model_type": "it should be a table of settings",
    }
    found = {
        ".".join(map(str, each["loc"][:3])): plain.get(each["type"], each["msg"])
        for each in error.errors()
    }
    reasons = {key: text.removeprefix("Value error, ") for key, text in found.items()}
    lines = (f"{key}: {text[:1].lower()}{text[1:]}" for key, text in reasons.items())
    return "; ".join(line.removeprefix(": ") for line in lines)


class Decision(Settings):
    """Decide `class_` when its probability reaches `threshold`, else the likeliest other class.

    With no threshold, the model's own prediction stands. With a `favourable` class, only the rows
    outside it are explained, and each counterfactual leads into it. `classes` names the model's
    outputs in their order, for a model that only numbers them. `outputs` says what a function, a
    PyTorch module or an ONNX graph returns, where its answers do not make that clear.
    """

    class_: Annotated[Label | None, Field(alias="class")] = None
    threshold: Annotated[float | None, Field(gt=0, lt=1)] = None
    favourable: Label | None = None
    classes: tuple[Label, ...] | None = None
    outputs: Outputs | None = None

    @model_validator(mode="after")
    def _paired(self) -> Self:
        if (self.class_ is None) != (self.threshold is None):
            raise ValueError("class and threshold go together, so set both or neither")
        return self

    def apply(self, probabilities: Floats, classes: tuple[str, ...]) -> Ints:
        if self.threshold is not None:
            position = class_position(self.class_, classes)
            probabilities = probabilities.copy()
            reached = probabilities[:, position] >= self.threshold
            probabilities[:, position] = np.where(reached, np.inf, -np.inf)
        return np.asarray(probabilities.argmax(axis=1))

    def describe(self) -> str:
        if self.threshold is None:
            return "the class that the model predicts"
        return f"“{class_name(self.class_)}” when its probability is at least {self.threshold:g}"
