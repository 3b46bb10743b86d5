"""Define the rule that turns a model's probabilities into a decision."""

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
    """Describe every problem that pydantic found, on one line."""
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
    """The rule that turns a model's probabilities into a decision.

    Parameters
    ----------
    class_ : str, bool, int or float, optional
        The class that `threshold` applies to. In a config file, the key is `class`.
    threshold : float, optional
        Decide `class_` when its probability is at least this, and otherwise the most probable
        other class. By default, the model's own prediction is used.
    favourable : str, bool, int or float, optional
        The outcome that people want. Only rows with another outcome are explained, and every
        counterfactual leads to this one.
    classes : tuple, optional
        The names of the model's outputs in order, for a model that only numbers them.
    outputs : {"probabilities", "logits", "classes"}, optional
        What a function, a PyTorch module or an ONNX graph returns. By default, it is inferred.

    Examples
    --------
    >>> from counterleak import Decision
    >>> rule = Decision(class_="default", threshold=0.12, favourable="repaid")
    >>> rule.apply(np.array([[0.2, 0.8], [0.1, 0.9]]), ("default", "repaid")).tolist()
    [0, 1]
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
        """Decide a class for each row.

        Parameters
        ----------
        probabilities : ndarray of shape (n_rows, n_classes)
            The probability of each class.
        classes : tuple of str
            The name of each column of `probabilities`.

        Returns
        -------
        ndarray of shape (n_rows,)
            The position in `classes` of each row's decision.
        """
        if self.threshold is not None:
            position = class_position(self.class_, classes)
            probabilities = probabilities.copy()
            reached = probabilities[:, position] >= self.threshold
            probabilities[:, position] = np.where(reached, np.inf, -np.inf)
        return np.asarray(probabilities.argmax(axis=1))

    def describe(self) -> str:
        """Describe the rule in words.

        Returns
        -------
        str
            A phrase that says which class is decided, and when.
        """
        if self.threshold is None:
            return "the class that the model predicts"
        return f"“{class_name(self.class_)}” when its probability is at least {self.threshold:g}"
