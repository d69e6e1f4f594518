"""Step 04: the features of patches and of prompts, to look at."""

from typing import Any

from recap_lib.core.code import library_key
from recap_lib.core.step import rewired, source
from recap_lib.core.store import Store
from recap_lib.params import Params
from recap_lib.report.section import Page, section
from recap_lib.steps.data.features import Features, features
from recap_lib.steps.data.lookalikes import check_one_encoder
from recap_lib.steps.data.models import Classes, model_named, users_models
from recap_lib.steps.data.patients import HOLDOUT, Patients, held_out_patients, patients
from recap_lib.steps.data.precision import check_precision
from recap_lib.steps.data.slides import add_problems, example_slide
from recap_lib.steps.data.tokens import Tokens, tokens


@source(needs=[patients, users_models], settings=["train.models"])
def uses_tokens(
    patients: Patients, users: Classes, params: Params, store: Store
) -> tuple[bool, dict[str, Any]]:
    """Whether the cohort has reports, and a model that may read their token features."""

    def reads_tokens(name: str) -> bool:
        if name in users:
            return users[name].reads_tokens()
        # Stored, since the class takes torch to import.
        return store.cached("reads", library_key(), name, lambda: model_named(name).reads_tokens())

    used = patients.may_read_reports and any(map(reads_tokens, params.settings.train.models))
    return used, {"whether a model reads tokens": used}


held_out_features = rewired(features, {patients: held_out_patients}, {}, "held-out", HOLDOUT)


@section("04_embed", "Features", needs=[features, tokens, uses_tokens, held_out_features])
def embed(
    features: Features, tokens: Tokens, uses_tokens: bool, held: Features | None, page: Page
) -> None:
    """Patch and token features."""
    from recap_lib import plots

    log = features.table
    sizes = log["patches"][log["status"] == "ok"]
    amount = "one vector each" if sizes.max() == 1 else f"{sizes.sum():,} patches in all"
    page.say(f"{len(sizes)} of {len(log)} slides have features, {amount}.")
    if held:
        page.say(f"So do {len(held.usable)} of the held-out patients' {len(held.table)} slides.")
    page.say(*features.budget_notes())
    add_problems(log, page)
    check_one_encoder(features)
    if agreement := check_precision(features.encoder, features.grids):
        page.say(str(agreement))
        page.warn(agreement.warnings())
    bag = features.read(slide := example_slide(log))
    page.figure(plots.feature_matrix(bag), "bag", f"The features of {slide}.")
    if features.encoder:
        place = features.grids.pixels.thumbnail(slide), *features.coords(slide)[:2]
        caption = f"The first two principal components of {slide}'s patches."
        page.figure(plots.feature_map(*place, bag), "map", caption)
    page.figure(plots.histogram(sizes, "Patches", "Slides"), "sizes", "Patches per slide.")
    labels = tokens.prompts.patients.slides.set_index("slide_id")["label"]
    caption = "Slides by their mean feature vector."
    page.figure(plots.slide_scatter(features.means(), labels), "slides", caption)
    if uses_tokens:
        counts, cap = tokens.table, tokens.settings.max_tokens
        page.say(f"{(counts['cut'] > 0).sum()} of {len(counts)} prompts were cut at {cap} tokens.")
        figure = plots.histogram(counts["tokens"], "Tokens", "Prompts")
        page.figure(figure, "tokens", "Prompt lengths.")
