"""The result of a control experiment, and the significance level of all controls."""

from dataclasses import dataclass

# The level is low, so that a control rarely makes a clean audit inconclusive.
CONTROL_LEVEL = 0.01


@dataclass(frozen=True)
class Control:
    """The result of a control, which checks that an audit's conclusion can be trusted.

    Attributes
    ----------
    passed : bool
        Whether the control gave the result that a sound audit should give.
    p_value : float
        The p-value of the control's test.
    """

    passed: bool
    p_value: float


def passes_unless_significant(p_value: float) -> Control:
    """Return a control that passes if `p_value` is above `CONTROL_LEVEL`."""
    return Control(p_value > CONTROL_LEVEL, p_value)
