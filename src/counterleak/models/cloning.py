"""Fit a clone of the user's estimator, with the same settings, on other rows.

scikit-learn clones most estimators. A LightGBM booster or a CatBoost model is trained again from
the settings that it stores.
"""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from counterleak.core.decision import Decision
from counterleak.core.dtypes import cast_like
from counterleak.core.errors import InputError, redacted
from counterleak.core.schema import class_name
from counterleak.core.service import REFUSED
from counterleak.core.types import Floats, Ints
from counterleak.models.adapters import adapted
from counterleak.models.adapters.boosters import CatBoost, LightGbm, XgBoost
from counterleak.models.inspection import recorded_columns
from counterleak.models.model import Model
from counterleak.models.wrapping import wrap

# From rows and the positions of their classes to a model. Raises InputError if it cannot be done.
Learner = Callable[[pd.DataFrame, Ints, np.random.Generator], Model]

# A model file is untrusted, so only the settings listed here are passed on. They say how trees are
# grown. None names a path, a machine or a device, or stops the training early.
_LIGHTGBM = """
    objective num_class sigmoid is_unbalance scale_pos_weight boost_from_average
    boosting learning_rate num_leaves max_depth min_data_in_leaf min_sum_hessian_in_leaf
    max_delta_step lambda_l1 lambda_l2 min_gain_to_split path_smooth extra_trees
    data_sample_strategy bagging_fraction pos_bagging_fraction neg_bagging_fraction bagging_freq
    top_rate other_rate feature_fraction feature_fraction_bynode feature_contri
    drop_rate max_drop skip_drop xgboost_dart_mode uniform_drop linear_tree linear_lambda
    min_data_per_group max_cat_threshold cat_l2 cat_smooth max_cat_to_onehot
    monotone_constraints monotone_constraints_method monotone_penalty interaction_constraints
    cegb_tradeoff cegb_penalty_split cegb_penalty_feature_lazy cegb_penalty_feature_coupled
    use_quantized_grad num_grad_quant_bins quant_train_renew_leaf stochastic_rounding
    max_bin max_bin_by_feature min_data_in_bin bin_construct_sample_cnt use_missing zero_as_missing
""".split()  # noqa: SIM905

# Read with the values that CatBoost chose for them, such as its automatic learning rate.
_CATBOOST = """
    loss_function auto_class_weights boost_from_average boosting_type learning_rate
    grow_policy depth max_leaves min_data_in_leaf l2_leaf_reg random_strength score_function rsm
    bootstrap_type subsample bagging_temperature sampling_frequency mvs_reg
    leaf_estimation_method leaf_estimation_iterations leaf_estimation_backtracking
    border_count feature_border_type nan_mode one_hot_max_size max_ctr_complexity model_size_reg
    has_time model_shrink_rate model_shrink_mode langevin diffusion_temperature posterior_sampling
    feature_weights
""".split()  # noqa: SIM905
# Read only if the user gave them, because CatBoost reports them in a form that it may not accept.
_CATBOOST_AS_GIVEN = """
    loss_function objective monotone_constraints ignored_features
    simple_ctr combinations_ctr per_feature_ctr per_float_feature_quantization
""".split()  # noqa: SIM905


def clone_learner(estimator: Any, model: Model, template: pd.DataFrame) -> Learner:
    """Return a function that fits clones of `estimator`.

    `model` wraps `estimator`, and `template` has the dtypes of its training rows.
    """
    schema = model.schema
    kinds = dict(zip(map(str, schema.columns), schema.kinds, strict=True))

    def learn(rows: pd.DataFrame, labels: Ints, rng: np.random.Generator) -> Model:
        rows = cast_like(rows, template)
        try:
            with warnings.catch_warnings(action="ignore"):
                fitted, classes = _refitted(estimator, model, rows, labels, rng)
                clone = wrap(fitted, rows, kinds, Decision())
        except MemoryError:
            raise
        except MissingSettingsError as error:
            raise InputError(f"the model cannot be trained again ({error})") from None
        except Exception as error:
            raise InputError(f"the model cannot be trained again ({redacted(error)})") from None
        # A class may be missing from so few rows, and the schema may have named numbered classes.
        own = [class_name(each) for each in classes]
        positions = [own.index(name) for name in clone.schema.classes]

        def score(queries: pd.DataFrame) -> tuple[Floats, Ints | None]:
            predictions = clone.predict(queries[list(clone.schema.columns)])
            probabilities = np.zeros((len(queries), len(schema.classes)))
            probabilities[:, positions] = predictions.probabilities
            if model.rule.threshold is not None:
                return probabilities, None
            # The clone may have a decision rule of its own, such as a tuned threshold.
            decided = predictions.classes
            return probabilities, np.where(decided == REFUSED, REFUSED, np.take(positions, decided))

        alike = positions == list(range(len(own))) and clone.schema.columns == schema.columns
        network_weights = clone.network_weights if alike else None
        refit = Model(schema, score, rows, model.rule, network_weights=network_weights, typed=True)
        refit.source = clone.source if alike else None
        return refit

    return learn


def _refitted(
    estimator: Any, model: Model, rows: pd.DataFrame, labels: Ints, rng: np.random.Generator
) -> tuple[Any, Sequence[Any]]:
    """Return the fitted clone, and its name for each of the classes of `model`."""
    from sklearn.base import clone

    # Repeating a hyperparameter search would multiply the time, so its best estimator is cloned.
    chosen = getattr(estimator, "best_estimator_", estimator)
    booster = retrained(adapted(chosen), rows[list(model.schema.columns)], labels, rng)
    if booster is not None:
        return booster, range(len(model.schema.classes))
    fresh = clone(chosen)
    seeds = [name for name in fresh.get_params() if name.rpartition("__")[2] == "random_state"]
    fresh.set_params(**{name: int(rng.integers(2**31)) for name in seeds})
    inputs = rows if recorded_columns(adapted(estimator)) else rows.to_numpy()
    return fresh.fit(inputs, np.asarray(estimator.classes_)[labels]), estimator.classes_


class MissingSettingsError(Exception):
    """The model does not record how it was trained. Defaults might overfit far less than it did."""


def retrained(
    adapter: Any, rows: pd.DataFrame, labels: Ints, rng: np.random.Generator
) -> Any | None:
    """Return a new model fitted to the class positions `labels`, or None to clone it instead.

    `rows` has the model's columns in its order.
    """
    if isinstance(adapter, XgBoost) and _is_from_file(adapter.model):
        raise MissingSettingsError("an XGBoost file does not store its training settings")
    if isinstance(adapter, LightGbm) and not hasattr(adapter.model, "get_params"):
        return _lightgbm(adapter.model, adapter.matched(rows).typed(rows), labels, rng)
    if isinstance(adapter, CatBoost) and type(adapter.model).__module__.startswith("catboost."):
        return _catboost(adapter.model, adapter.typed(rows), labels, rng)
    return None


def _is_from_file(model: Any) -> bool:
    """Return whether an XGBoost model was loaded from a file, which has no tree settings."""
    if not hasattr(model, "get_params"):
        return True
    is_loaded = model.booster is not None and model.base_score is not None
    return is_loaded and (model.n_estimators, model.max_depth, model.learning_rate) == (None,) * 3


def _lightgbm(booster: Any, rows: pd.DataFrame, labels: Ints, rng: np.random.Generator) -> Any:
    import lightgbm

    # The text has each setting under its main name, and no tree after the best iteration.
    saved = lightgbm.Booster(model_str=booster.model_to_string())
    if "num_leaves" not in saved.params:
        raise MissingSettingsError("its LightGBM file lacks the training settings")
    settings = _only(_LIGHTGBM, saved.params)
    settings |= {"deterministic": True, "force_col_wise": True, "verbosity": -1}
    settings["seed"] = int(rng.integers(2**31))
    data = lightgbm.Dataset(
        rows,
        labels,
        feature_name=saved.feature_name(),
        categorical_feature=list(LightGbm(saved).lists),
    )
    return lightgbm.train(settings, data, saved.current_iteration())


def _catboost(model: Any, rows: pd.DataFrame, labels: Ints, rng: np.random.Generator) -> Any:
    import catboost

    if "depth" not in (stored := model.get_all_params()):
        raise MissingSettingsError("its CatBoost file lacks the training settings")
    settings = _only(_CATBOOST, stored) | _only(_CATBOOST_AS_GIVEN, model.get_params())
    settings["loss_function"] = settings.pop("objective", settings["loss_function"])
    if settings.get("grow_policy") != "Lossguide":
        settings.pop("max_leaves", None)
    if "simple_ctr" in settings or "combinations_ctr" in settings:
        # It prints a warning if it is given only one of the two.
        settings = _only(["simple_ctr", "combinations_ctr"], stored) | settings
    if settings.get("posterior_sampling"):
        # It derives these from the number of rows, and refuses to be given them.
        for name in ("diffusion_temperature", "model_shrink_rate"):
            settings.pop(name, None)
    if stored.get("class_weights") and settings.get("auto_class_weights", "None") == "None":
        settings["class_weights"] = [stored["class_weights"][n] for n in np.unique(labels)]
    fresh = catboost.CatBoostClassifier(
        iterations=model.tree_count_,
        random_seed=int(rng.integers(2**31)),
        logging_level="Silent",
        allow_writing_files=False,
        **settings,
    )
    categorical, names = model.get_cat_feature_indices(), model.feature_names_
    return fresh.fit(catboost.Pool(rows, labels, categorical, feature_names=names))


def _only(names: list[str], settings: dict[str, Any]) -> dict[str, Any]:
    return {name: settings[name] for name in names if name in settings}
