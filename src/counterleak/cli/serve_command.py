"""The command `counterleak serve`: answer queries over HTTP."""

from pathlib import Path
from typing import Annotated

from typer import Option

import counterleak
from counterleak.cli import options
from counterleak.cli.output import print_note, user_errors

SignedOff = Annotated[
    Path | None,
    Option(metavar="FILE", help="Start only with what passed the audit in this report.json."),
]
Host = Annotated[
    str, Option(metavar="ADDRESS", help="Where to listen. Any but loopback needs API keys.")
]
Port = Annotated[int, Option(metavar="N", help="The port to listen on. 0 takes a free one.")]
Keys = Annotated[
    Path | None,
    Option(metavar="FILE", help="API keys, one per line. Default: $COUNTERLEAK_API_KEYS."),
]
CallsFile = Annotated[
    Path, Option(metavar="FILE", help="Where each key's calls are counted, with --policy budget.")
]
Certificate = Annotated[
    Path | None, Option(metavar="FILE", help="A PEM certificate with its private key, for HTTPS.")
]


def serve(
    train: options.OptionalTrain = None,
    explainer: options.ExplainerSpec = None,
    target: options.Target = None,
    features: options.Features = None,
    person: options.Person = None,
    per_row: options.PerRow = False,
    config: options.ConfigFile = None,
    encoding: options.Encoding = None,
    model: options.ModelFile = None,
    trust_pickle: options.TrustPickle = False,
    fit: options.Fit = None,
    policies: options.Policies = None,
    signed_off: SignedOff = None,
    refit: options.Refit = False,
    seed: options.Seed = 0,
    host: Host = "127.0.0.1",
    port: Port = 8080,
    keys: Keys = None,
    calls_file: CallsFile = Path("counterleak-calls.sqlite"),
    certificate: Certificate = None,
) -> None:
    """Serve predictions and explanations, by default from recourse, as KServe V1 does.

    Exit status: 0 after Ctrl-C, 2 bad input or not what was signed off.
    """
    with user_errors():
        counterleak.serve(
            options.model_or_stand_in(model, fit),
            train,
            explainer=explainer,
            target=target,
            features=features,
            person=person,
            per_row=per_row,
            policies=policies or (),
            signed_off=signed_off,
            host=host,
            port=port,
            keys=keys,
            calls_file=calls_file,
            certificate=certificate,
            config=config,
            encoding=encoding,
            refit=refit,
            seed=seed,
            trust_pickle=trust_pickle,
            progress=lambda step: print_note(f"{step} ..."),
            notify=print_note,
        )
