"""The tables of the extraction reproduction, numbered as in the paper."""

from counterleak.reproductions.extraction.measurements import FLOOR, NONE, PUBLISHED
from counterleak.reproductions.results import Design, Measure, Plot
from counterleak.reproductions.study import Part

_EACH = ("dataset", "form")
_LINES = ("explainer", "attack")
_AGREEMENT = (Measure("agreement", "Agreement"),)
_SERVICES = ("countergan", "noisy", "trained-less", NONE)

_FIGURE3 = Design(
    "figure3",
    "Figure 3: agreement in the six scenarios",
    "The paper's “private” counterfactuals are those of `noisy`. Its CounteRGAN can be read in "
    "three forms: `black-box` and `differentiable` hand out whatever the generator makes, and "
    "`checked` keeps to the data's ranges and withholds what is not valid. Published figures are "
    "those that its text quotes, with a range's ends taken as 50 and 1,000 queries.",
    (*_EACH, *_LINES, "queries"),
    _AGREEMENT,
    ("queries",),
    (Plot("curve", "queries", "Queries", _LINES, only=(*PUBLISHED, (NONE, FLOOR))),),
)
_ADDED = Design(
    "added",
    "Beyond the paper: other attacks, and a generator that is trained less",
    "`trained-less` has no noise, and is stopped where its validity is nearest to that of "
    "`noisy`. As in the paper, `kd` is the best of six alphas on the test rows. `direct-best` "
    "gives the baseline six such tries, `kd-blind` picks alpha on its own calls, and "
    "`kd-blind-all` also learns from the queries. `adaptive` is ours.",
    (*_EACH, *_LINES, "queries"),
    _AGREEMENT,
    ("queries",),
    tuple(
        Plot(
            "curve",
            "queries",
            "Queries",
            _LINES,
            attack,
            (*((each, attack) for each in _SERVICES), (NONE, FLOOR)),
        )
        for attack in ("kd", "adaptive")
    ),
)
_GAINS = Design(
    "gains",
    "What each ingredient adds",
    "Differences in agreement, paired within each run. The last column is their mean over the "
    "numbers of queries.",
    (*_EACH, "comparison", "given", "queries"),
    (Measure("agreement", "Difference in agreement", least=-1),),
    ("queries",),
)
_TABLE1 = Design(
    "table1",
    "Table 1: prediction gain and actionability",
    "On 1,000 random queries. Actionability is the L1 length of a change, in standard deviations. "
    "Validity, the share of answers that do change the decision, is not in the paper.",
    (*_EACH, "explainer"),
    (
        Measure("prediction_gain", "Prediction gain", least=-1),
        Measure("actionability", "Actionability", digits=2, most=None),
        Measure("validity", "Validity", digits=2),
        Measure("validity_on_real_rows", "Validity on real rows", digits=2),
        Measure.count("steps", "Training steps"),
    ),
)
_TABLE2 = Design(
    "table2",
    "Table 2: realism",
    "An autoencoder's squared error, so lower is more realistic. The paper's text takes its mean "
    "over the features, and its equation 6 their sum.",
    (*_EACH, "rows"),
    (
        Measure("realism", "Mean over the features", digits=2, most=None),
        Measure("summed", "Sum", digits=2, most=None),
    ),
)
_MODELS = Design(
    "models",
    "The models and the majority floor",
    "The larger class is undersampled to the size of the smaller. The floor is the agreement of a "
    "constant guess.",
    ("dataset",),
    (
        Measure.count("rows", "Rows used"),
        Measure("accuracy", "Accuracy"),
        Measure("majority_floor", "Majority floor"),
        Measure("larger_class", "The larger class before undersampling"),
    ),
)

PARTS = tuple(
    Part(design.name, (design,)) for design in (_FIGURE3, _TABLE1, _TABLE2, _GAINS, _ADDED, _MODELS)
)
