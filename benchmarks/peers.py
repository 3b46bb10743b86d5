"""Our explainers and students beside their peers, on the same model and rows, in CPU seconds.

The peers' pins conflict with ours, so this runs in an environment of its own (docs/benchmarks.md):

    python benchmarks/peers.py DATA_DIR
"""

import contextlib
import io
import sys
import time
import warnings

import dice_ml
import jax
import numpy as np
import pandas as pd
from nice import NICE
from sklearn.compose import make_column_transformer
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from tables import load

from counterleak.core.features import Features
from counterleak.explainers import DiceKdTree, Nice
from counterleak.nets.network import initial_stack
from counterleak.nets.training import Trainer

QUERIES = 500


class Case:
    """A table with its categories as codes, which every tool accepts, and an MLP fitted on it."""

    def __init__(self, table):
        table = table.sample(frac=1, random_state=0).reset_index(drop=True)
        self.words = list(table.iloc[:, :-1].select_dtypes(exclude="number"))
        self.numbers = list(table.iloc[:, :-1].select_dtypes("number"))
        coded = table.apply(lambda c: c if c.name in self.numbers else pd.factorize(c)[0])
        rows, cut = coded[self.numbers + self.words].astype(float), int(0.6 * len(table))
        self.rows, self.labels = rows[:cut], coded.iloc[:cut, -1]
        self.queries = rows[cut : cut + QUERIES]
        count = len(self.numbers)
        columns = make_column_transformer(
            (StandardScaler(), list(range(count))),
            (OneHotEncoder(handle_unknown="ignore"), list(range(count, rows.shape[1]))),
        )
        network = MLPClassifier((64, 32), early_stopping=True, random_state=0)
        self.model = make_pipeline(columns, network).fit(self.rows.to_numpy(), self.labels)

    def ours(self, kind):
        kinds = dict.fromkeys(self.words, "category")
        explainer = kind().fit(self.model, self.rows.astype(kinds), self.labels)
        return explainer.explain(self.queries.astype(kinds)).counterfactuals.astype(float)

    def nicex(self):
        count = len(self.numbers)
        explainer = NICE(
            self.model.predict_proba,
            self.rows.to_numpy(copy=True),
            cat_feat=list(range(count, self.rows.shape[1])),
            y_train=self.labels.to_numpy(),
        )
        found = [explainer.explain(query[None])[0] for query in self.queries.to_numpy()]
        return pd.DataFrame(found, self.queries.index, self.queries.columns)

    def dice(self):
        data = dice_ml.Data(
            dataframe=self.rows.assign(outcome=self.labels),
            continuous_features=self.numbers,
            outcome_name="outcome",
        )
        model = dice_ml.Model(model=self, backend="sklearn")
        explainer = dice_ml.Dice(data, model, method="kdtree")
        found = {}
        for index in self.queries.index:
            with contextlib.suppress(Exception), contextlib.redirect_stderr(io.StringIO()):
                result = explainer.generate_counterfactuals(self.queries.loc[[index]], total_CFs=1)
                found[index] = result.cf_examples_list[0].final_cfs_df[self.rows.columns].iloc[0]
        return pd.DataFrame(found).T.astype(float)

    def predict_proba(self, rows):
        return self.model.predict_proba(np.asarray(rows, dtype=float))

    def predict(self, rows):
        return self.predict_proba(rows).argmax(axis=1)

    def quality(self, found):
        queries = self.queries.loc[found.index]
        validity = (self.predict(found) != self.predict(queries)).sum() / QUERIES
        gaps = (found - queries).abs() / (self.rows.max() - self.rows.min())
        gaps[self.words] = (gaps[self.words] > 0).astype(float)
        changed, distance = (gaps > 0).sum(axis=1).mean(), gaps.sum(axis=1).mean()
        return f"{validity:.0%}, {changed:.2f}, {distance:.2f}"


def timed(work, *arguments):
    start = time.process_time()
    result = work(*arguments)
    return time.process_time() - start, result


def explainers(folder):
    print("| table | method | peer, s | ours, s | ratio | peer's quality | our quality |")
    print("|---|---|--:|--:|--:|---|---|")
    for name in ("heloc", "adult"):
        case = Case(load(folder, name))
        case.ours(Nice)  # Loads the compiled kernel, as the peers' imports are not timed either.
        for kind, peer in ((Nice, case.nicex), (DiceKdTree, case.dice)):
            (slow, theirs), (fast, ours) = timed(peer), timed(case.ours, kind)
            print(
                f"| {name} | {kind.name} | {slow:.1f} | {fast:.3f} | {slow / fast:.0f} "
                f"| {case.quality(theirs)} | {case.quality(ours)} |",
                flush=True,
            )


def students(count=200, steps=600, batch=32, examples=960, hidden=(16, 32, 64)):
    """As many students and steps as an audit takes. Ours includes compiling."""
    rng = np.random.default_rng(0)
    numbers = rng.uniform(-3, 3, (examples, 23)).astype(np.float32)
    classes = (numbers[:, :5].sum(axis=1) > 0).astype(int)
    features = Features(numbers, np.empty((examples, 0), np.int32), 0)

    def ours():
        stack = initial_stack(count, features, (*hidden, 2), rng)
        trainer = Trainer(stack, features, classes, np.eye(2)[classes], np.ones(count))
        trainer.run(rng.integers(examples, size=(count, steps, batch)), 1e-3)

    def one_by_one():
        epochs = steps * batch // examples
        for seed in range(count):
            options = {"batch_size": batch, "max_iter": epochs, "n_iter_no_change": epochs}
            MLPClassifier(hidden, random_state=seed, **options).fit(numbers, classes)

    slow, fast = timed(one_by_one)[0], timed(ours)[0]
    print(
        f"\n{count} students: scikit-learn {slow:.1f} s, ours {fast:.1f} s, ratio {slow / fast:.1f}"
    )


if __name__ == "__main__":
    jax.config.update("jax_enable_compilation_cache", False)
    warnings.simplefilter("ignore")
    explainers(sys.argv[1])
    students()
