"""A denoising autoencoder, whose reconstruction error measures how unusual a row is."""

import numpy as np

from counterleak.core.encoding import Layout
from counterleak.core.parallel import chunks
from counterleak.core.profile import Profile
from counterleak.core.types import Floats
from counterleak.nets.layers import Layers

_STEPS = 400
_RATE = 1e-2
# The noise on numbers in standard deviations, and the share of categories that are swapped.
_NOISE = 0.2
# Inputs are clipped at this many standard deviations, so that outliers do not dominate training.
_REACH = 8.0


class Autoencoder:
    def __init__(self, profile: Profile, values: Floats, rng: np.random.Generator) -> None:
        from counterleak.nets.fitting import Fitter, decaying

        self._layout = layout = Layout(profile)
        categorical = profile.schema.categorical

        def examples(count: int) -> tuple[Floats, Floats]:
            clean = values[rng.integers(len(values), size=count)]
            swapped = np.where(rng.random(clean.shape) < _NOISE, np.roll(clean, 1, axis=0), clean)
            jittered = clean + _NOISE * profile.spread * rng.standard_normal(clean.shape)
            noisy = layout.dense(np.where(categorical, swapped, jittered))
            return noisy.clip(-_REACH, _REACH), layout.dense(clean).clip(-_REACH, _REACH)

        # The bottleneck must be narrower than the table, or it could reconstruct any row.
        code = int(np.clip(2 ** round(np.log2(values.shape[1] / 2)), 2, 16))
        layers = Layers.initial((layout.size, 32, code, 32, layout.size), "gelu", rng)
        self._layers = Fitter(layers, "squared", examples).run(decaying(_RATE, _STEPS))

    def errors(self, values: Floats) -> Floats:
        """Return each row's squared reconstruction error, on the standardised scale."""
        errors = np.empty(len(values))
        for part in chunks(len(values), 1024):
            inputs = self._layout.dense(values[part]).astype(float)
            with np.errstate(over="ignore"):
                errors[part] = np.square(self._layers(inputs) - inputs).sum(axis=1)
        return errors
