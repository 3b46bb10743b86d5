"""Adapt an ONNX graph that takes one tensor of all features, or one input for each column."""

import re
from typing import Any

import numpy as np
import pandas as pd

from counterleak.models.adapters.base import Adapter, no_classifier

_DTYPES = {"float": "float32", "double": "float64", "string": "object"}
_LISTS = ("cats_int64s", "cats_strings", "keys_int64s", "keys_floats", "keys_strings")
# An output of floats holds scores, unless it has such a name.
_LABEL = re.compile(r"(.*[_.])?(label|class|decision)", re.IGNORECASE)
_CLASS_LISTS = ("classlabels_ints", "classlabels_int64s", "classlabels_strings")
# Operators that hand on their first input's values as they are.
_PASSING = ("Cast", "Identity", "Reshape", "Flatten", "Imputer", "Squeeze", "Unsqueeze")


class Onnx(Adapter):
    def __init__(self, model: Any) -> None:
        import onnx
        import onnxruntime

        super().__init__(model)
        if isinstance(model, onnx.ModelProto):
            self._session, graph = quiet_session(model.SerializeToString()), model.graph
        elif isinstance(model, onnxruntime.InferenceSession):
            self._session, source = model, model._model_bytes
            proto = onnx.load_from_string(source) if source else onnx.load(model._model_path)
            graph = proto.graph
        else:
            raise no_classifier(model)
        self.classes_ = _listed_classes(graph)
        self._inputs = inputs = self._session.get_inputs()
        self._widths = [each.shape[1] if len(each.shape) > 1 else 1 for each in inputs]
        if len(inputs) > 1 and set(self._widths) == {1}:
            self.feature_names_in_ = [each.name for each in inputs]
        if all(isinstance(width, int) for width in self._widths):
            self.n_features_in_ = sum(self._widths)
            ends = np.cumsum([0, *self._widths]).tolist()
            columns = {each.name: list(range(*ends[n : n + 2])) for n, each in enumerate(inputs)}
            self.text = [j for each in inputs if "string" in each.type for j in columns[each.name]]
            self.lists = dict.fromkeys(self.text) | _category_lists(graph, columns)

    def outputs(self, rows: pd.DataFrame) -> Any:
        return self.outputs_and_decisions(rows)[0]

    def outputs_and_decisions(self, rows: pd.DataFrame) -> tuple[Any, Any]:
        import onnxruntime

        feeds, start = {}, 0
        for each, width in zip(self._inputs, self._widths, strict=True):
            part = rows.iloc[:, start : start + width] if isinstance(width, int) else rows
            start += part.shape[1]
            feed = _tensor(part, each.type.removeprefix("tensor(").removesuffix(")"))
            feeds[each.name] = feed if len(each.shape) > 1 else feed[:, 0]
        options = onnxruntime.RunOptions()
        options.log_severity_level = 4
        # A graph that was traced on one row takes one at a time.
        step = 1 if self._inputs[0].shape[0] == 1 else len(rows)
        runs = [
            self._session.run(None, {key: f[n : n + step] for key, f in feeds.items()}, options)
            for n in range(0, len(rows), step)
        ]
        scores: Any = None
        decided = None
        for output, *parts in zip(self._session.get_outputs(), *runs, strict=True):
            if isinstance(parts[0], list):
                scores = pd.DataFrame([line for part in parts for line in part])
            elif parts[0].dtype.kind == "f" and not _LABEL.fullmatch(output.name):
                scores = np.concatenate(parts) if scores is None else scores
            elif decided is None and sum(part.size for part in parts) == len(rows):
                decided = np.concatenate([part.ravel() for part in parts])
        return (decided, None) if scores is None else (scores, decided)


def quiet_session(source: str | bytes) -> Any:
    """Open an ONNX file or its bytes without a log, which would quote the cells it refuses."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"])


def _as_list(attribute: Any) -> list[Any]:
    """Return the values of a node's attribute, with bytes decoded as text."""
    import onnx

    values = onnx.helper.get_attribute_value(attribute)
    return [value.decode() if isinstance(value, bytes) else value for value in values]


def _tensor(part: pd.DataFrame, kind: str) -> np.ndarray:
    if kind == "string":
        return part.astype(object).where(part.notna(), "").astype(str).to_numpy(dtype=object)
    numbers = part.to_numpy(dtype=float, na_value=np.nan)
    with np.errstate(invalid="ignore", over="ignore"):
        cast: np.ndarray = numbers.astype(_DTYPES.get(kind, kind))
    if cast.dtype.kind != "f" and (cast != numbers).any():
        raise ValueError("this input takes whole numbers only")
    return cast


def _listed_classes(graph: Any) -> list[Any] | None:
    """Return the classes of the graph's classifier, if it has just one and outputs its label."""
    lists = [
        (node, _as_list(attribute))
        for node in graph.node
        for attribute in node.attribute
        if attribute.name in _CLASS_LISTS and node.op_type != "ZipMap"
    ]
    if len(lists) != 1:
        return None
    node, classes = lists[0]
    labels = {node.output[0]}
    for later in graph.node:
        if later.op_type in _PASSING and later.input[0] in labels:
            labels.add(later.output[0])
    return classes if labels & {output.name for output in graph.output} else None


def _category_lists(graph: Any, columns: dict[str, list[int]]) -> dict[int, list[Any] | None]:
    """Follow the columns through the graph's first nodes, as far as any encoder."""
    import onnx

    constants = {each.name: each for each in graph.initializer}
    found: dict[int, list[Any] | None] = {}
    for node in graph.node:
        sources = [columns.get(name) for name in node.input]
        if not sources or sources[0] is None:
            continue
        if node.op_type in _PASSING:
            columns[node.output[0]] = sources[0]
        elif node.op_type == "Concat" and None not in sources:
            columns[node.output[0]] = [j for source in sources for j in source or ()]
        elif node.op_type in ("Gather", "ArrayFeatureExtractor") and node.input[1] in constants:
            picked = onnx.numpy_helper.to_array(constants[node.input[1]]).ravel().tolist()
            if max(picked, default=0) < len(sources[0]):
                columns[node.output[0]] = [sources[0][n] for n in picked]
        elif node.op_type in ("OneHotEncoder", "LabelEncoder") and len(sources[0]) == 1:
            for attribute in node.attribute:
                if attribute.name in _LISTS:
                    found[sources[0][0]] = _as_list(attribute)
    return found
