"""The command line. Modules here import nothing heavy until a command runs."""

import atexit
import gc

import typer

from counterleak.cli.audit_command import audit
from counterleak.cli.compare_command import compare
from counterleak.cli.demo_command import demo
from counterleak.cli.explain_command import explain
from counterleak.cli.fit_command import fit
from counterleak.cli.init_command import init
from counterleak.cli.reproduce_command import reproduce
from counterleak.cli.serve_command import serve

app = typer.Typer(
    help="Find out whether counterfactual explanations reveal who is in your training data, "
    "or let outsiders copy your model.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    # A crash must not print local variables: they hold training rows.
    pretty_exceptions_enable=False,
)
app.command()(demo)
app.command()(init)
app.command()(audit)
app.command()(compare)
app.command()(fit)
app.command()(explain)
app.command()(serve)
app.command()(reproduce)


def main() -> None:
    # The libraries make a million objects that are never garbage. Searching them, while they are
    # imported and again at exit, would take a third of a short command's time.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    app(prog_name="counterleak")
