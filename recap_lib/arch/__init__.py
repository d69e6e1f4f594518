"""What notebooks 21 to 25 call."""

from recap_lib.arch.attention import (
    Described,
    attention_on_named,
    caption_quality,
    described_bags,
    generated_captions,
    held_out_bags,
    trained_captioner,
)
from recap_lib.arch.bridge import bridge_note, bridge_scores
from recap_lib.arch.building import build_bags, review_summary, skipped_figures
from recap_lib.arch.data import bag_statistics, data_warnings, evaluation_datasets, inventory
from recap_lib.arch.dimension import (
    dimension_curves,
    dimension_datasets,
    dimension_note,
    dimension_summary,
    dimension_warnings,
)
from recap_lib.arch.examples import augmented_views, example_bags, training_bags
from recap_lib.arch.pretraining import (
    caption_tokenizer,
    encoders,
    learning_curves,
    pretraining_warnings,
    start_checks,
    tokenized,
)
from recap_lib.arch.transfer import (
    handed_back,
    mean_gains,
    probe_grid,
    scale_note,
    transfer_scores,
    transfer_table,
)

__all__ = [
    "Described",
    "attention_on_named",
    "augmented_views",
    "bag_statistics",
    "bridge_note",
    "bridge_scores",
    "build_bags",
    "caption_quality",
    "caption_tokenizer",
    "data_warnings",
    "described_bags",
    "dimension_curves",
    "dimension_datasets",
    "dimension_note",
    "dimension_summary",
    "dimension_warnings",
    "encoders",
    "evaluation_datasets",
    "example_bags",
    "generated_captions",
    "handed_back",
    "held_out_bags",
    "inventory",
    "learning_curves",
    "mean_gains",
    "pretraining_warnings",
    "probe_grid",
    "review_summary",
    "scale_note",
    "skipped_figures",
    "start_checks",
    "tokenized",
    "trained_captioner",
    "training_bags",
    "transfer_scores",
    "transfer_table",
]
