"""The tables of the membership reproduction, numbered as in the paper."""

from counterleak.reproductions.results import Design, Measure, Plot
from counterleak.reproductions.study import Part

_ATTACK = (
    Measure("auc", "AUC"),
    Measure("tpr_at_1pct_fpr", "TPR at 1% FPR"),
    Measure("tpr_at_10pct_fpr", "TPR at 10% FPR"),
    Measure("pr_auc", "PR AUC"),
)
_CONTROLLED = (*_ATTACK, Measure("auc_over_control", "AUC above the no-leak control", least=-1))
_SIZES = (Measure.count("released", "Rows released"), Measure.count("targets", "Targets"))
_EACH = ("dataset", "explainer")
_AS_PUBLISHED = {"sampling": "filtered", "release": "real"}


def _controlled(name: str, title: str, note: str) -> Part:
    across = ("sampling", "release")
    design = Design(name, title, note, (*_EACH, "attack", *across), _CONTROLLED, across)
    return Part(name, (design,), as_published=_AS_PUBLISHED)


def _ablation(
    name: str, title: str, note: str, keys: tuple[str, ...], datasets: tuple[str, ...] | None = None
) -> Part:
    design = Design(name, title, note, (*keys, "sampling"), (*_ATTACK, *_SIZES), ("sampling",))
    return Part(name, (design,), datasets, {"sampling": "filtered"})


_TABLE1 = Design(
    "table1",
    "Table 1: the data and the models",
    "The last column is the share of test rows that duplicate a training row. The paper's sampling "
    "drops those from the non-members.",
    ("dataset",),
    (
        Measure.count("features", "Features"),
        Measure.count("rows", "Rows"),
        Measure("accuracy", "Accuracy", digits=2),
        Measure("filtered_out", "Filtered out", digits=2),
    ),
)
_TABLE3 = Design(
    "table3",
    "Table 3: the counterfactuals",
    "Distance adds up each change over its column's range, and 1 per changed category; the paper "
    "does not define its own. Exact matches are the training rows that one row equals, on average.",
    _EACH,
    (
        Measure("distance", "Distance", most=None),
        Measure("exact_matches", "Exact matches", most=None),
        Measure("exact_matches_of_queries", "The same for the queries", most=None),
        Measure("validity", "Validity", digits=5),
    ),
)
_ROC = Design(
    "roc",
    "Figure 2: ROC curves",
    "The mean curve over the seeds, on logarithmic axes.",
    ("dataset", "attack", "sampling", "explainer", "fpr"),
    (Measure("tpr", "Members recognised"),),
    plots=(Plot("roc", "fpr", "Others wrongly flagged", ("explainer",)),),
    listed=False,
)
_DISTRIBUTIONS = Design(
    "distributions",
    "Figures 3 to 6: how far counterfactuals are from the training rows",
    "The total variation between the two histograms of a column: 0 if they are alike, and 1 if "
    "they do not overlap. The paper shows histograms, and gives no figures.",
    _EACH,
    (
        Measure("mean_variation", "Mean over the columns"),
        Measure("most_variation", "The column that differs most"),
    ),
)
_HISTOGRAMS = Design(
    "histograms",
    "The histograms themselves",
    "For the first seed. The columns that NICE moves most come first.",
    ("dataset", "column", "bin", "rows"),
    (Measure("share", "Share", digits=2),),
    ("rows",),
    bars=True,
)
_CAPPED = "A size beyond what the table has is capped, and the last two figures say at what."

PARTS = (
    _controlled(
        "table4",
        "Table 4: the attacks",
        "The paper's sampling is `filtered`: it drops non-members that equal a training row, and "
        "`fair` does not. Its ensemble is `ensemble_raw`, and `pairs` and `probe` are ours. A "
        "`no-leak` release knows nothing of the training rows, so an AUC other than 0.5 there is "
        "down to the sampling or to chance.",
    ),
    Part("roc", (_ROC,)),
    Part("table1", (_TABLE1,)),
    Part("table3", (_TABLE3,)),
    _controlled(
        "individual",
        "Tables 6 to 10: the individual attacks",
        "The 21 scores that the ensembles are made of. The paper lists ten of them.",
    ),
    Part("distributions", (_DISTRIBUTIONS, _HISTOGRAMS)),
    _ablation(
        "release-size",
        "Tables 2 and 15 to 18: the size of the release",
        f"The paper's ensemble. {_CAPPED}",
        (*_EACH, "size"),
    ),
    _ablation(
        "attack-size",
        "Tables 11 to 14: the number of targets",
        f"The paper's ensemble. {_CAPPED}",
        (*_EACH, "size"),
    ),
    _ablation(
        "dice",
        "Tables 5, 19 and 20: proximity, diversity and actionability",
        "The paper's ensemble on dice-gradient. Half of the queries get two counterfactuals each, "
        "so that diversity can act. What the paper calls actionable changes numbers only.",
        ("dataset", "proximity", "diversity", "changes"),
        ("acs_income", "compas"),
    ),
    _ablation(
        "confidence",
        "Table 21: the confidence of the queries",
        "The paper's ensemble, on the counterfactuals of those queries whose decided class has a "
        "probability in the bin, in percent.",
        (*_EACH, "confidence"),
        ("acs_income",),
    ),
)
