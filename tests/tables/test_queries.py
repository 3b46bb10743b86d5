"""An explainer object and the function `explain` read the same queries in the same way."""

import numpy as np
import pandas as pd
import pytest
from people import features, make_people, make_pipeline

import counterleak
from counterleak.explainers import Nice, PrivateNice

TRAIN = make_people(400, 0).assign(branch=np.arange(400) % 3).astype({"branch": "category"})
MODEL = make_pipeline().fit(features(TRAIN), TRAIN.outcome)
CLEAN = features(TRAIN).dropna().head(6).assign(age=40)

FORMS = {
    "names in another case": CLEAN.rename(columns=str.upper),
    "categories in another case": CLEAN.assign(job=CLEAN.job.str.title() + " "),
    "a category dtype": CLEAN.assign(job=CLEAN.job.str.upper().astype("category")),
    "numbers as text": CLEAN.astype({"age": str, "income": str}),
    "codes as text": CLEAN.astype({"branch": str}),
    "flags as words": CLEAN.assign(owner=CLEAN.owner.map({True: "Yes", False: "no"})),
    "records": CLEAN.rename(columns=str.title).to_dict("records"),
    "one applicant": {
        "AGE": "40",
        **CLEAN.drop(columns="age").iloc[0],
        "job": CLEAN.job.iloc[0].upper(),
    },
}


@pytest.fixture(scope="module")
def nice():
    return Nice().fit(MODEL, features(TRAIN))


@pytest.mark.parametrize("form", FORMS)
def test_the_class_and_the_function_give_the_answers_of_the_clean_queries(form, nice):
    of_class = nice.explain(FORMS[form])
    of_function = counterleak.explain(MODEL, features(TRAIN), FORMS[form], explainer="nice")
    pd.testing.assert_frame_equal(of_class.counterfactuals, of_function.counterfactuals)
    expected = nice.explain(CLEAN.head(len(of_class.queries))).counterfactuals
    assert len(expected) == len(of_class.queries)
    assert (
        of_class.counterfactuals[expected.columns].to_numpy().tolist()
        == expected.to_numpy().tolist()
    )


def test_the_users_frame_is_not_changed(nice):
    queries = CLEAN.assign(job="NURSE", age="40")
    assert nice.explain(queries).queries.job.tolist() == ["nurse"] * 6
    pd.testing.assert_frame_equal(queries, CLEAN.assign(job="NURSE", age="40"))


def test_an_unknown_category_stays_and_a_word_is_no_number(nice):
    assert nice.explain(CLEAN.assign(job="Pilot")).queries.job.tolist() == ["Pilot"] * 6
    with pytest.raises(counterleak.InputError, match="'age' is numeric"):
        nice.explain(CLEAN.assign(age="forty"))


@pytest.mark.slow
def test_a_rare_spelling_that_the_model_knows_is_kept_by_a_private_explainer():
    train = make_people(3_000, 1)
    train.loc[0, "job"] = "Clerk"
    model = make_pipeline().fit(features(train), train.outcome)
    explainer = PrivateNice().fit(model, features(train))
    queries = features(train).head(2).assign(job=["Clerk", "NURSE"])
    assert explainer.explain(queries).queries.job.tolist() == ["Clerk", "nurse"]
