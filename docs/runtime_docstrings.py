"""Make the API reference show an explainer's docstring as `help` does, inherited parts included."""

import inspect

import griffe

from counterleak.explainers import EXPLAINERS

CLASSES = {f"{kind.__module__}.{kind.__name__}": kind for kind in EXPLAINERS.values()}


class RuntimeDocstrings(griffe.Extension):
    def on_class_instance(self, *, cls, **_):
        if cls.path in CLASSES:
            cls.docstring.value = inspect.getdoc(CLASSES[cls.path])
