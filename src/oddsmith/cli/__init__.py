"""The command line. It holds no statistics."""

from oddsmith.cli.running import main as main
