"""Image augmentation. A seed fixes the result, so a view can be made again."""

import math
import random

from PIL import Image, ImageEnhance

from babelens.training.recipes.schema import AugmentationRecipe


def vary(image: Image.Image, seed: int, settings: AugmentationRecipe) -> Image.Image:
    chance = random.Random(seed)
    image = image.rotate(chance.uniform(-settings.rotation, settings.rotation), Image.Resampling.BILINEAR)
    share = math.sqrt(chance.uniform(settings.crop, 1))
    width, height = (max(1, round(length * share)) for length in image.size)
    left, top = chance.randint(0, image.width - width), chance.randint(0, image.height - height)
    image = image.crop((left, top, left + width, top + height))
    if chance.random() < settings.flip:
        image = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
    # Hue stays, since captions name colours.
    for enhance in (ImageEnhance.Brightness, ImageEnhance.Contrast, ImageEnhance.Color):
        image = enhance(image).enhance(1 + chance.uniform(-settings.jitter, settings.jitter))
    return image
