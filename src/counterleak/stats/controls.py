"""The result of a control, and the level that controls act at."""

from dataclasses import dataclass

# Each control acts at this level, so that a clean audit is rarely spoiled.
CONTROL_LEVEL = 0.01


@dataclass(frozen=True)
class Control:
    passed: bool
    p_value: float


def passes_unless_significant(p_value: float) -> Control:
    return Control(p_value > CONTROL_LEVEL, p_value)
