"""Fit the files that ship in `models/data` for the default model's shortcuts. Copy them there from OUT.

python -m babelens.training.pace_fit text OUT
python -m babelens.training.pace_fit image OUT FOLDER...
"""

import argparse
from pathlib import Path

from babelens.models.encoders.checkpoints import DEFAULT_MODEL, Checkpoint
from babelens.models.encoders.token_merging import MERGES, TokenMerging
from babelens.models.encoders.token_pruning import TokenPruning
from babelens.outputs import OutputFile

_COMMAND = "python -m babelens.training.pace_fit"


def fit_text(checkpoint: Checkpoint, out: Path) -> None:
    from babelens.training.pace_fit.pruning import fit_pruning

    output = OutputFile(out / TokenPruning.file_name(checkpoint.identity), _COMMAND)
    pruning = fit_pruning(checkpoint)
    with output.writing() as draft:
        pruning.save(draft)
    print(output.path)


def fit_image(checkpoint: Checkpoint, out: Path, folders: list[Path]) -> None:
    from babelens.training.pace_fit.merging import fit_mergings

    outputs = {
        level: OutputFile(out / TokenMerging(level).file_name(checkpoint.identity), _COMMAND, folders)
        for level, merges in MERGES.items()
        if merges
    }
    for merging in fit_mergings(checkpoint, list(outputs), folders):
        with outputs[merging.name].writing() as draft:
            merging.save(draft)
        print(outputs[merging.name].path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(_COMMAND, description=__doc__)
    towers = parser.add_subparsers(dest="tower", required=True)
    towers.add_parser("text").add_argument("out", type=Path)
    image = towers.add_parser("image")
    image.add_argument("out", type=Path)
    image.add_argument("folders", type=Path, nargs="+")
    arguments = parser.parse_args()
    if arguments.tower == "text":
        fit_text(Checkpoint(DEFAULT_MODEL), arguments.out)
    else:
        fit_image(Checkpoint(DEFAULT_MODEL), arguments.out, arguments.folders)
