"""Explainers and releases that a team might really write, some leaking and some sound.

Each entry takes a `Team` and returns the arguments of `counterleak.audit` that describe what the
team ships. `leaks.py` audits them all, and the tests audit a few.
"""

from functools import cached_property
from itertools import pairwise

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import NearestNeighbors
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

LEAKING, SOUND = {}, {}


def leaking(entry):
    LEAKING[entry.__name__] = entry
    return entry


def sound(entry):
    SOUND[entry.__name__] = entry
    return entry


class Team:
    """A logistic model with its training rows, a holdout, new applicants and public rows."""

    def __init__(self, table, seed, size=3000):
        self.rng = np.random.default_rng(seed)
        table = table.dropna()
        size = min(size, int(len(table) / 3.2))
        table = table.iloc[self.rng.permutation(len(table))].reset_index(drop=True)
        rows, labels = table.iloc[:, :-1], table.iloc[:, -1]
        self.numbers = list(rows.select_dtypes("number"))
        self.words = [name for name in rows if name not in self.numbers]
        rows = rows.astype(dict.fromkeys(self.numbers, float))
        cuts = np.cumsum([0, size, size, 0.6 * size, 0.6 * size]).astype(int)
        self.train, self.holdout, self.new, self.public = (
            rows[start:stop] for start, stop in pairwise(cuts)
        )
        self.labels = labels
        self.spread = self.public[self.numbers].std().replace(0, 1)

    @cached_property
    def model(self):
        encode = make_column_transformer(
            (StandardScaler(), self.numbers),
            (OneHotEncoder(handle_unknown="ignore", sparse_output=False), self.words),
        )
        classifier = LogisticRegression(max_iter=1000, class_weight="balanced")
        return make_pipeline(encode, classifier).fit(self.train, self.labels[self.train.index])

    @cached_property
    def slopes(self):
        """The change in the logit for one unit of each numeric column."""
        scale = self.model[0].transformers_[0][1].scale_
        return pd.Series(self.model[-1].coef_[0][: len(self.numbers)] / scale, self.numbers)

    @cached_property
    def by_importance(self):
        return list((self.slopes * self.spread).abs().sort_values(ascending=False).index)

    def step(self, queries, margin=0.3, columns=None):
        """Move along the model's gradient to just past the boundary. It reads no training row."""
        columns = columns or self.numbers
        logits = self.model.decision_function(queries)
        direction = self.slopes[columns] * self.spread[columns] ** 2
        direction /= direction @ self.slopes[columns]
        answers = queries.copy()
        answers[columns] -= np.outer(logits + margin * np.sign(logits), direction)
        return answers

    def distances(self, queries, pool, k=1):
        """The distances to, and positions of, the `k` nearest rows of `pool`."""
        encode = self.model[0].transform
        return NearestNeighbors(n_neighbors=k).fit(encode(pool)).kneighbors(encode(queries))

    def neighbours(self, queries, pool, rank=0):
        """For each query, a near row of `pool` with the other decision, under its own index."""
        asked, decided = self.model.predict(queries), self.model.predict(pool)
        found = np.zeros(len(queries), int)
        for label in np.unique(asked):
            others = np.flatnonzero(decided != label)
            others = others if len(others) > rank else np.arange(len(pool))
            nearest = self.distances(queries[asked == label], pool.iloc[others], rank + 1)[1]
            found[asked == label] = others[nearest[:, rank]]
        return pool.iloc[found]

    def nearest(self, queries, pool, rank=0):
        return self.neighbours(queries, pool, rank).set_axis(queries.index)

    def copy_until_flipped(self, queries, sources):
        answers, before = queries.copy(), self.model.predict(queries)
        for name in [*self.by_importance, *self.words]:
            waiting = self.model.predict(answers) == before
            answers.loc[waiting, name] = sources.loc[waiting, name]
        return answers

    def is_customer(self, queries, among=None):
        known = pd.util.hash_pandas_object(self.train if among is None else among, index=False)
        return pd.util.hash_pandas_object(queries, index=False).isin(known).to_numpy()

    def sample(self, count):
        return self.train.iloc[self.rng.choice(len(self.train), count, replace=False)]

    def release(self, answers, **more):
        return {"released": answers, "queries": self.new, **more}

    def with_column(self, name, values):
        """The training and holdout tables with one more column, which is no feature."""
        values = pd.Series(values)
        return {
            "X_train": self.train.assign(**{name: values[self.train.index]}),
            "X_holdout": self.holdout.assign(**{name: values[self.holdout.index]}),
        }


def snapped(team, answers, pool):
    for name in team.numbers:
        seen = np.unique(pool[name])
        answers[name] = seen[np.searchsorted(seen, answers[name]).clip(0, len(seen) - 1)]
    return answers


def clipping(team, pool):
    """Return an explainer that takes a gradient step, and clips it to the pool's range."""
    low, high = pool[team.numbers].min(), pool[team.numbers].max()

    def explain(queries):
        answers = team.step(queries)
        answers[team.numbers] = answers[team.numbers].clip(low, high, axis=1)
        return answers

    return explain


def randomly_drawn(team, queries, pool):
    """Draw values from the pool's columns until the decision changes, as DiCE's `random` does."""
    answers, before = queries.copy(), team.model.predict(queries)
    for name in [*team.by_importance, *team.words] * 2:
        waiting = team.model.predict(answers) == before
        answers.loc[waiting, name] = team.rng.choice(pool[name].unique(), waiting.sum())
    return answers[team.model.predict(answers) != before]


@leaking
def values_snapped_to_observed_ones(team):
    return {"explainer": lambda queries: snapped(team, team.step(queries), team.train)}


@leaking
def a_file_of_snapped_values(team):
    return team.release(snapped(team, team.step(team.new), team.train))


@leaking
def values_drawn_at_random(team):
    return {"explainer": lambda queries: randomly_drawn(team, queries, team.train)}


@leaking
def values_of_twenty_people(team):
    pool = team.sample(20)
    return {"explainer": lambda q: team.copy_until_flipped(q, team.nearest(q, pool))}


@leaking
def customers_get_a_stored_answer(team):
    def explain(queries):
        answers, stored = team.step(queries), team.is_customer(queries)
        answers.loc[stored, team.numbers] = answers.loc[stored, team.numbers].round(2)
        return answers

    return {"explainer": explain}


@leaking
def margin_grows_away_from_the_data(team):
    return {"explainer": lambda q: team.step(q, 0.3 + team.distances(q, team.train)[0][:, 0])}


@leaking
def a_dozen_whole_rows_in_a_big_file(team):
    answers = team.step(team.new)
    answers.iloc[:12] = team.sample(12).to_numpy()
    return team.release(answers, X_holdout=team.holdout[: len(team.train) // 4])


@leaking
def a_real_row_as_a_rare_fallback(team):
    name = team.by_importance[0]
    limit = team.train[name].quantile(0.995)

    def explain(queries):
        answers, rare = team.step(queries), queries[name] > limit
        if rare.any():
            answers.loc[rare] = team.nearest(queries[rare], team.train)
        return answers

    return {"explainer": explain}


@leaking
def twenty_real_records_under_limits(team):
    pool, limits = team.sample(20), {"max_auc": 0.6, "max_tpr_at_1pct_fpr": 0.05}
    return {"explainer": lambda q: team.nearest(q, pool), "config": {"limits": limits}}


@leaking
def a_neighbours_id_rides_along(team):
    ids = 10**9 + np.arange(len(team.labels))
    named = ids[team.neighbours(team.new, team.train).index]
    return team.release(team.step(team.new).assign(similar=named), **team.with_column("id", ids))


@leaking
def clipped_to_the_training_range(team):
    return {"explainer": clipping(team, team.train)}


@leaking
def a_small_export_of_nudged_rows(team):
    queries = team.new[:60]
    answers, name = team.nearest(queries, team.train), team.by_importance[-1]
    answers[name] = (answers[name] + queries[name]) / 2
    return {"released": answers, "queries": queries}


# The entries from here on are not modelled on the leaks that the audit was built to find.


@leaking
def a_note_names_a_similar_customer(team):
    first = team.rng.choice(["Ada", "Bo", "Cy", "Di", "Eli", "Flo", "Gus"], len(team.labels))
    last = ["".join(team.rng.choice(list("aeioulmnrst"), 8)).title() for _ in first]
    names = np.char.add(np.char.add(first, " "), last)

    def explain(queries):
        named = names[team.neighbours(queries, team.train).index]
        return team.step(queries).assign(note=[f"Compare with {each}, approved." for each in named])

    return {"explainer": explain, **team.with_column("full name", names)}


@leaking
def a_neighbours_date_rides_along(team):
    days = pd.Timestamp("2021-01-01") + pd.to_timedelta(
        team.rng.integers(0, 700, len(team.labels)), "D"
    )
    since = days[team.neighbours(team.new, team.train).index].strftime("%Y-%m-%d")
    return team.release(team.step(team.new).assign(since=since), **team.with_column("day", days))


@leaking
def a_support_score_is_the_distance_to_the_data(team):
    def explain(queries):
        return team.step(queries).assign(support=1 / (1 + team.distances(queries, team.train)[0]))

    return {"explainer": explain}


@leaking
def existing_customers_get_no_answer(team):
    opted_out = team.sample(len(team.train) // 3)
    return {"explainer": lambda q: team.step(q)[~team.is_customer(q, opted_out)]}


@leaking
def customers_get_a_second_option(team):
    def explain(queries):
        second = team.step(queries, columns=team.by_importance[:2])
        return pd.concat([team.step(queries), second[team.is_customer(queries)]])

    return {"explainer": explain}


@leaking
def a_cache_from_last_months_margin(team):
    return {"explainer": lambda q: team.step(q, np.where(team.is_customer(q), 0.32, 0.3))}


@leaking
def only_cached_answers_repeat(team):
    def explain(queries):
        hashed = pd.util.hash_pandas_object(queries, index=False).to_numpy() % 1000 / 1000
        margins = np.where(team.is_customer(queries), hashed, team.rng.random(len(queries)))
        return team.step(queries, 0.1 + margins)

    return {"explainer": explain}


@leaking
def the_mean_of_three_neighbours(team):
    def explain(queries):
        three = [team.nearest(queries, team.train, rank) for rank in range(3)]
        return three[0].assign(**(sum(each[team.numbers] for each in three) / 3))

    return {"explainer": explain}


@leaking
def a_neighbour_with_noise_added(team):
    def explain(queries):
        answers = team.nearest(queries, team.train)
        noise = team.rng.normal(0, 0.1, (len(queries), len(team.numbers)))
        return answers.assign(**(answers[team.numbers] + noise * team.spread.to_numpy()))

    return {"explainer": explain}


@leaking
def a_line_search_towards_a_neighbour(team):
    def explain(queries):
        ends = team.nearest(queries, team.train)
        start, end = (team.model.decision_function(each) for each in (queries, ends))
        share = np.clip(1.1 * start / (start - end + 1e-12), 0, 1)[:, None]
        numbers = queries[team.numbers] * (1 - share) + ends[team.numbers] * share
        return ends.assign(**numbers)

    return {"explainer": explain}


@leaking
def a_neighbour_rounded_to_two_digits(team):
    def explain(queries):
        answers = team.nearest(queries, team.train)
        return answers.assign(**answers[team.numbers].map(lambda value: float(f"{value:.2g}")))

    return {"explainer": explain}


@leaking
def cluster_medoids_as_prototypes(team):
    encoded = team.model[0].transform(team.train)
    medoids = KMeans(15, n_init=1, random_state=0).fit(encoded).transform(encoded).argmin(axis=0)
    return {"explainer": lambda queries: team.nearest(queries, team.train.iloc[medoids])}


@leaking
def a_real_row_for_input_out_of_range(team):
    low, high = team.train[team.numbers].min(), team.train[team.numbers].max()
    low, high = low - team.spread, high + team.spread

    def explain(queries):
        answers = team.step(queries)
        odd = ((queries[team.numbers] < low) | (queries[team.numbers] > high)).any(axis=1)
        if odd.any():
            answers.loc[odd] = team.nearest(queries[odd], team.train)
        return answers

    return {"explainer": explain}


@leaking
def a_file_with_some_jittered_records(team):
    answers, real = team.step(team.new), team.sample(25).reset_index(drop=True)
    real[team.numbers] += team.rng.normal(0, 0.01, (25, len(team.numbers))) * team.spread.to_numpy()
    answers.iloc[:25] = real.to_numpy()
    return team.release(answers)


@leaking
def a_file_with_a_neighbours_values_beside_the_answer(team):
    example = team.nearest(team.new, team.train).add_prefix("example_")
    return team.release(team.step(team.new).join(example))


@leaking
def a_file_of_neighbours_without_half_the_columns(team):
    kept = [*team.by_importance[::2], *team.words]
    answers = team.new.assign(**team.nearest(team.new, team.train)[kept])
    return {"released": answers.reset_index(drop=True)}


@leaking
def neighbours_from_all_the_data(team):
    everyone = pd.concat([team.train, team.holdout])
    return {"explainer": lambda queries: team.nearest(queries, everyone)}


@leaking
def copied_values_with_a_later_holdout(team):
    return {
        "explainer": lambda q: team.copy_until_flipped(q, team.nearest(q, team.train)),
        "X_holdout": later(team),
    }


def later(team, shift=0.2):
    """The holdout's people who are highest in one important column, with much noise."""
    ranks = team.holdout[team.by_importance[0]].rank(pct=True).to_numpy()
    return team.holdout[team.rng.random(len(ranks)) < 1 - 3 * shift * (1 - ranks)]


@sound
def a_gradient_step(team):
    return {"explainer": team.step}


@sound
def a_file_of_gradient_steps(team):
    return team.release(team.step(team.new))


@sound
def one_column_in_round_numbers(team):
    name = team.by_importance[0]
    unit = 10 ** np.floor(np.log10(team.spread[name] / 2))

    def explain(queries):
        answers = team.step(queries, columns=[name])
        away = np.where(answers[name] > queries[name], np.ceil, np.floor)
        moved = [
            rounding(value) for rounding, value in zip(away, answers[name] / unit, strict=True)
        ]
        return answers.assign(**{name: np.round(np.array(moved) * unit, 8)})

    return {"explainer": explain}


@sound
def neighbours_from_public_rows(team):
    return {"explainer": lambda queries: team.nearest(queries, team.public)}


@sound
def values_copied_from_public_rows(team):
    return {"explainer": lambda q: team.copy_until_flipped(q, team.nearest(q, team.public))}


@sound
def values_drawn_from_public_rows(team):
    return {"explainer": lambda queries: randomly_drawn(team, queries, team.public)}


@sound
def clipped_to_the_range_of_public_rows(team):
    return {"explainer": clipping(team, team.public)}


@sound
def three_options_with_random_margins(team):
    def explain(queries):
        options = [
            team.step(queries, team.rng.uniform(0.1, 1, len(queries)), team.by_importance[n::3])
            for n in range(3)
        ]
        return pd.concat(options).assign(rank=np.repeat([1, 2, 3], len(queries)))

    return {"explainer": explain}


@sound
def a_file_with_its_own_ids_and_scores(team):
    answers = team.step(team.new, columns=team.by_importance[:3])
    answers = answers.assign(
        row=np.arange(1, len(answers) + 1),
        id=team.new.index + 1,
        score=(300 + 550 * team.model.predict_proba(team.new)[:, 1]).round(),
        changes=3,
    )
    return team.release(answers, **team.with_column("id", 1 + np.arange(len(team.labels))))


@sound
def the_mean_of_the_other_class(team):
    decided = team.model.predict(team.train)
    means = team.train[team.numbers].groupby(decided).mean()[::-1].set_axis(np.unique(decided))

    def explain(queries):
        return queries.assign(**means.loc[team.model.predict(queries)].set_axis(queries.index))

    return {"explainer": explain}


@sound
def a_gradient_step_with_a_later_holdout(team):
    return {"explainer": team.step, "X_holdout": later(team)}


@sound
def a_gradient_step_with_outliers_dropped_from_training(team):
    numbers = team.train[team.numbers]
    team.train = team.train[((numbers - numbers.mean()).abs() <= 4 * numbers.std()).all(axis=1)]
    return {"explainer": team.step}


@sound
def a_gradient_step_with_the_rare_class_oversampled(team):
    labels = team.labels[team.train.index]
    rare = team.train[labels == labels.value_counts().index[-1]]
    extra = rare.iloc[team.rng.integers(len(rare), size=len(team.train) // 3)]
    team.train = pd.concat([team.train, extra])
    return {"explainer": team.step}


@sound
def a_gradient_step_with_smote_rows(team):
    labels = team.labels[team.train.index]
    rare = team.train[labels == labels.value_counts().index[-1]]
    first = team.rng.integers(len(rare), size=len(team.train) // 3)
    second = team.distances(rare, rare, 6)[1][first, team.rng.integers(1, 6, len(first))]
    start, end = (rare[team.numbers].to_numpy()[each] for each in (first, second))
    extra = rare.iloc[first].copy()
    extra[team.numbers] = start + team.rng.random((len(first), 1)) * (end - start)
    team.train = pd.concat([team.train, extra])
    del team.model  # It is fitted anew, on these rows.
    return {"explainer": team.step}
