"""Extraction attacks: copy the model from the answers to random queries.

Both are from the extraction paper (sections 5.1 and 6). `direct` trains a student on the decided
classes. `kd` distils the probabilities too, and tries several weights for the two losses.
"""

from counterleak.extraction.students import Attack, Copy, copy_model

__all__ = ["ATTACKS", "Attack", "Copy", "copy_model"]

ATTACKS = (
    Attack("direct", alphas=(1.0,)),
    Attack("kd", alphas=(0.0, 0.25, 0.5)),
)
