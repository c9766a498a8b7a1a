"""What is fitted without the training loop: bridges, the gloss, corrections, calibrations and packs.

These commands remake the weights in `models/data`. Copy each one's output there before running the next.

    TEXT="--captions DATA/text/coco-en.tsv --wordnet /usr/share/wordnet --out weights"
    PHOTOS="--dataset DATA/photos-train --judged DATA/classes --judged DATA/products"
    babelens fit --glossary $TEXT
    babelens fit $TEXT $PHOTOS
    babelens fit --model google/siglip2-large-patch16-256 --quick $TEXT $PHOTOS

After a change to the gloss alone, `--recalibrate` saves embedding the texts again.
A new bank also needs a new `hub_direction`.
"""
