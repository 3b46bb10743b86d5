"""Time our explainers, NICEx and dice-ml on the same model and queries, in CPU seconds.

docs/benchmarks.md says how to install the peers.

    python benchmarks/peers.py DATA_DIR [--full] [--trees] [--methods A,B] [--tables A,B]

dice-ml would take hours, so without --full it answers the first queries only. Its time for the rest
is then taken to be the same per query, and quality is compared on the queries that both answered.
"""

import contextlib
import io
import warnings

import numpy as np
import pandas as pd
from common import can_run, cases, commas, load, make_parser, print_header, print_row, sized, timed
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from threadpoolctl import threadpool_limits

from counterleak.explainers import DiceGradient, DiceKdTree, Nice

QUERIES, SINGLE_QUERIES = sized((2_000, 200), (20, 2))


class Case:
    """A table with its categories as codes, which every tool accepts, and a model fitted on it."""

    def __init__(self, table, trees):
        table = table.sample(frac=1, random_state=0).reset_index(drop=True)
        self.categorical = list(table.iloc[:, :-1].select_dtypes(exclude="number"))
        self.numbers = list(table.iloc[:, :-1].select_dtypes("number"))
        coded = table.apply(lambda c: c if c.name in self.numbers else pd.factorize(c)[0])
        rows, cut = coded[self.numbers + self.categorical].astype(float), int(0.6 * len(table))
        self.rows, self.labels = rows[:cut], coded.iloc[:cut, -1]
        self.holdout, self.holdout_labels = rows[cut:], coded.iloc[cut:, -1]
        self.queries = self.holdout[:QUERIES]
        self.model = self.fitted_model(trees)

    def fitted_model(self, trees):
        count = len(self.numbers)
        self.coded = list(range(count, self.rows.shape[1]))
        columns = make_column_transformer(
            (StandardScaler(), list(range(count))),
            (OneHotEncoder(handle_unknown="ignore"), self.coded),
        )
        model = make_pipeline(columns, MLPClassifier((64, 32), early_stopping=True, random_state=0))
        model = HistGradientBoostingClassifier(random_state=0) if trees else model
        return model.fit(self.rows.to_numpy(), self.labels)

    def predict_proba(self, rows):
        return self.model.predict_proba(np.asarray(rows, dtype=float))

    def predict(self, rows):
        return self.predict_proba(rows).argmax(axis=1)

    def quality(self, found, asked):
        """Return the validity among `asked`, and the mean changed features and distance."""
        found = found[found.index.isin(asked)].astype(float)
        queries = self.queries.loc[found.index]
        validity = (self.predict(found) != self.predict(queries)).sum() / len(asked)
        changes = (found - queries).abs() / (self.rows.max() - self.rows.min())
        changes[self.categorical] = (changes[self.categorical] > 0).astype(float)
        return validity, (changes > 0).sum(axis=1).mean(), changes.sum(axis=1).mean()

    # Each of these fits a tool, and returns a function from queries to counterfactuals.

    def ours(self, kind):
        explainer = kind().fit(self.model, self.rows, self.labels, categorical=self.categorical)
        return lambda queries: explainer.explain(queries).counterfactuals

    def nicex(self):
        from nice import NICE

        rows, labels = self.rows.to_numpy(copy=True), self.labels.to_numpy()
        explainer = NICE(self.model.predict_proba, rows, cat_feat=self.coded, y_train=labels)

        def explain(queries):
            found = [explainer.explain(query[None])[0] for query in queries.to_numpy(copy=True)]
            return pd.DataFrame(found, queries.index, queries.columns)

        return explain

    def dice(self):
        import dice_ml

        return self.fitted_dice(dice_ml.Model(model=self, backend="sklearn"), "kdtree", float)

    def fitted_dice(self, model, method, category_type):
        import dice_ml

        types = dict.fromkeys(self.categorical, category_type)
        table = self.rows.astype(types).assign(outcome=self.labels)
        data = dice_ml.Data(
            dataframe=table, continuous_features=self.numbers, outcome_name="outcome"
        )
        explainer = dice_ml.Dice(data, model, method=method)

        def explain(queries):
            found, quiet = {}, io.StringIO()
            for index in queries.index:
                with contextlib.redirect_stderr(quiet), contextlib.redirect_stdout(quiet):
                    query = queries.loc[[index]].astype(types)
                    result = explainer.generate_counterfactuals(query, total_CFs=1)
                # With its own step that undoes small changes, where it has taken that step.
                example = result.cf_examples_list[0]
                sparse = example.final_cfs_df_sparse
                best = example.final_cfs_df if sparse is None or method == "kdtree" else sparse
                found[index] = best[self.rows.columns].iloc[0]
            return pd.DataFrame(found).T

        return explain


class TorchCase(Case):
    """dice-ml's gradient method needs a PyTorch network on min-max and one-hot columns."""

    def fitted_model(self, trees):
        import torch

        torch.set_num_threads(1)
        self.levels = {name: sorted(self.rows[name].unique(), key=str) for name in self.categorical}
        self.groups = [
            [f"{name}_{each}" for each in self.levels[name]] for name in self.categorical
        ]
        wide = self.one_hot(self.rows)
        self.scale = min_max_scaler(wide)
        inputs = self.scale(torch.tensor(wide.to_numpy(dtype="float32")))
        labels = torch.tensor(self.labels.to_numpy(dtype="float32"))
        torch.manual_seed(0)
        nn = torch.nn
        hidden = [nn.Linear(wide.shape[1], 64), nn.ReLU(), nn.Linear(64, 32), nn.ReLU()]
        network = nn.Sequential(*hidden, nn.Linear(32, 1), nn.Sigmoid())
        optimiser = torch.optim.Adam(network.parameters())
        for batch in torch.randint(len(inputs), (sized(3_000, 200), 128)):
            optimiser.zero_grad()
            nn.functional.binary_cross_entropy(
                network(inputs[batch])[:, 0], labels[batch]
            ).backward()
            optimiser.step()
        return network.eval()

    def one_hot(self, rows):
        blocks = [rows[[name]].to_numpy() == self.levels[name] for name in self.categorical]
        columns = [*self.numbers, *(name for group in self.groups for name in group)]
        return pd.DataFrame(np.hstack([rows[self.numbers], *blocks]), rows.index, columns)

    def predict_proba(self, rows):
        import torch

        inputs = torch.tensor(self.one_hot(rows).to_numpy(dtype="float32"))
        second = self.model(self.scale(inputs)).detach().numpy()
        return np.hstack([1 - second, second])

    def ours(self, kind):
        import torch

        network = torch.nn.Sequential(self.scale, self.model).eval()
        explainer = kind(one_hot=self.groups).fit(network, self.one_hot(self.rows), self.labels)

        def explain(queries):
            wide = explainer.explain(self.one_hot(queries)).counterfactuals
            categorical = {
                name: np.array(self.levels[name])[wide[group].to_numpy().argmax(axis=1)]
                for name, group in zip(self.categorical, self.groups, strict=True)
            }
            return wide[self.numbers].assign(**categorical)

        return explain

    def dice(self):
        import dice_ml

        model = dice_ml.Model(model=self.model, backend="PYT", func="ohe-min-max")
        return self.fitted_dice(model, "gradient", str)


def min_max_scaler(rows):
    import torch

    low = torch.tensor(rows.min().to_numpy(dtype="float32"))
    span = torch.tensor(rows.max().to_numpy(dtype="float32")) - low

    class MinMax(torch.nn.Module):
        def forward(self, rows):
            return (rows - low) / span

    return MinMax()


# Our explainer, its kind of case, the peer's method there, and how many queries the peer gets.
METHODS = {
    "nice": (Nice, Case, "nicex", QUERIES),
    "dice-kdtree": (DiceKdTree, Case, "dice", 150),
    "dice-gradient": (DiceGradient, TorchCase, "dice", 50),
}


NEEDS = {"nice": ["nice"], "dice-kdtree": ["dice_ml"], "dice-gradient": ["dice_ml", "torch"]}


def compare(table, method, options):
    kind, make_case, peer, count = METHODS[method]
    case = make_case(load(options.data, table), options.trees)
    asked = case.queries if options.full else case.queries[: sized(count, 1)]
    # Loads the compiled kernels, as the peers' imports are not timed either.
    case.ours(kind)(case.queries[:2])
    fitting, explain = timed(getattr(case, peer))
    answering, theirs = timed(explain, asked)
    each = answering / len(asked)
    slow = fitting + each * len(case.queries)

    runs = [timed(lambda: case.ours(kind)(case.queries)) for _ in range(3)]
    fast, ours = np.median([seconds for seconds, _ in runs]), runs[0][1]
    explain, singles = case.ours(kind), [case.queries[n : n + 1] for n in range(SINGLE_QUERIES)]
    single = timed(lambda: [explain(query) for query in singles])[0] / len(singles)
    quality = [
        "{:.0%}, {:.2f}, {:.2f}".format(*case.quality(f, asked.index)) for f in (theirs, ours)
    ]
    batch = f"{slow:,.1f}", f"{fast:.3f}", f"{slow / fast:,.0f}"
    alone = f"{1000 * each:,.1f}", f"{1000 * single:.1f}", f"{each / single:.1f}"
    print_row(table, method, f"{len(asked):,}", *batch, *alone, *quality)


def main():
    parser = make_parser(__doc__)
    parser.add_argument("--full", action="store_true", help="Give the peers every query.")
    parser.add_argument("--trees", action="store_true", help="Boosted trees in place of the MLP.")
    parser.add_argument("--methods", type=commas, default=list(METHODS))
    parser.add_argument("--tables", type=commas, default=cases(["adult", "heloc"]))
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    figures = ["peer's queries", "peer, s", "ours, s", "ratio", "peer, ms for one"]
    figures += ["ours, ms for one", "ratio", "peer's quality", "our quality"]
    print_header(["table", "method"], figures)
    with threadpool_limits(1):
        for method in options.methods:
            for table in options.tables * all(map(can_run, NEEDS[method])):
                compare(table, method, options)


if __name__ == "__main__":
    main()
