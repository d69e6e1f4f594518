"""The patch size of a study whose params give none."""

from contextlib import suppress

from recap_lib.core.errors import RecapError
from recap_lib.core.step import Pipeline
from recap_lib.encoders.weights import makers_patch_px
from recap_lib.params import Params, with_settings
from recap_lib.steps.data.encoder import image_encoder
from recap_lib.steps.data.encoding import encoding_of
from recap_lib.steps.data.tissue import grids


def with_patch_size(params: Params) -> Params:
    """That of the encoder's makers, unless more of the slides are embedded at the default."""
    settings = params.settings
    is_decided = "size" in settings.patches.model_fields_set or settings.predict.run
    size = makers_patch_px(settings.encoder.image)
    if is_decided or not (size and params.cohort.embeds):
        return params
    sized = with_settings(params, {"patches": {"size": size}})
    at_default = _embedded_slides(Pipeline(params))
    return params if at_default and at_default > _embedded_slides(Pipeline(sized)) else sized


def _embedded_slides(study: Pipeline) -> int:
    with suppress(RecapError):  # the study's first real use will say what is wrong
        if (study.store.root / "features").is_dir() and (encoder := study[image_encoder]):
            tiled = study[grids]
            encodings = (encoding_of(tiled, slide, encoder) for slide in tiled.slides.files)
            return sum(bool(encoding.stored_files()) for encoding in encodings)
    return 0
