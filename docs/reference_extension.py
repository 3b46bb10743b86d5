"""Tell the API reference about the parts of classes that exist only at run time."""

import inspect

import griffe

from counterleak import Config, Decision
from counterleak.explainers import EXPLAINERS


def by_path(classes):
    return {f"{each.__module__}.{each.__name__}": each for each in classes}


class RuntimeParts(griffe.Extension):
    def on_class_members(self, *, cls, **_):
        # An explainer's docstring gains its base classes' parameters when the class is created.
        if explainer := by_path(EXPLAINERS.values()).get(cls.path):
            cls.docstring.value = inspect.getdoc(explainer)
        # Pydantic makes a constructor from the fields.
        if model := by_path([Config, Decision]).get(cls.path):
            fields = [
                griffe.Parameter(name, annotation=cls[name].annotation, default=cls[name].value)
                for name in model.model_fields
            ]
            cls.set_member(
                "__init__", griffe.Function("__init__", parameters=griffe.Parameters(*fields))
            )
