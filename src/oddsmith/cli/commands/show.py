"""`oddsmith show`."""

from argparse import Namespace

from oddsmith.api.model import load
from oddsmith.cli.files import check_outputs
from oddsmith.cli.models import model_answer
from oddsmith.cli.results import Result


def run(options: Namespace) -> Result:
    """Print a saved model's summary."""
    check_outputs(options)
    return model_answer(load(options.model), options)
