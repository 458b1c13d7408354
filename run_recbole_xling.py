"""Convert, train and evaluate: the same as `recbole-xling train`."""

import sys

from recbole_xling.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
