"""`oddsmith show`."""

from argparse import Namespace

from oddsmith.cli.files import check_outputs
from oddsmith.cli.models import model_answer
from oddsmith.cli.results import Result
from oddsmith.api.model import load


def run(options: Namespace) -> Result:
    """Print a saved model's summary."""
    check_outputs(options)
    return model_answer(load(options.model), options)
