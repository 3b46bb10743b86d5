"""The config's `[endpoint]`. The defaults are KServe's V1 protocol as `serve` speaks it."""

from typing import Annotated, Literal

from pydantic import Field

from counterleak.core.decision import Settings

MAX_CALLS = 500_000


class Endpoint(Settings):
    """A place in a JSON body is given as keys joined by dots, and "" is the thing itself."""

    max_calls: Annotated[int, Field(ge=1)] = MAX_CALLS
    batch: Annotated[int, Field(ge=1, le=10_000)] = 1_000
    timeout: Annotated[float, Field(gt=0, le=3_600)] = 60
    retries: Annotated[int, Field(ge=0, le=20)] = 4
    token_env: str = "COUNTERLEAK_TOKEN"
    token_header: Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]+$")] = "Authorization"

    # Added to the URL's path.
    predict: str = ":predict"
    explain: str = ":explain"
    # Where the rows go in a request, and as what. A `single` row is an object, with no list.
    instances: str = "instances"
    rows: Literal["objects", "lists", "single"] = "objects"
    # In an answer: the lists with an entry per row.
    predictions: str = "predictions"
    explanations: str = "explanations"
    # In a prediction, and in a counterfactual if the service scores those.
    class_: Annotated[str, Field(alias="class")] = "class"
    probabilities: str = "probabilities"
    # In an explanation, and then in each of those.
    counterfactuals: str = "counterfactuals"
    instance: str = "instance"

    @property
    def is_kserve(self) -> bool:
        return self.predict == ":predict"
