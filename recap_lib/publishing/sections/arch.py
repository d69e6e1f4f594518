"""The sections of notebooks 21 to 25."""

from collections.abc import Callable
from typing import Any

from recap_lib import arch, plots
from recap_lib.publishing.section import Section
from recap_lib.stats.metrics import with_intervals
from recap_lib.study.workspace import CaptionStudy


def caption_bags(study: CaptionStudy, page: Section) -> None:
    page.table(arch.inventory(study), "datasets", "What each dataset lists, and how it is split.")
    page.warn(arch.data_warnings(study))
    if bags := arch.example_bags(study):
        page.figure(plots.arch.bags(bags), "bags", "Training bags of several sizes.")
    if len(statistics := arch.bag_statistics(study)):
        caption = (
            "Captions and bags as each dataset lists them, whether or not their images are present."
        )
        page.figure(plots.arch.caption_statistics(statistics), "fig4", caption)
    if review := arch.build_bags(study):
        page.say(arch.review_summary(study, review))
        caption = "Panels suggested as histology (solid green), and the others (dashed blue)."
        page.figure(plots.arch.cut_figures(review.examples), "panels", caption)
        page.table(arch.skipped_figures(review), "skipped", "Figures that gave no panel.")


def pretrain(study: CaptionStudy, page: Section) -> None:
    page.figure(plots.arch.bags(arch.augmented_views(study)), "views", "Augmentation.")
    page.warn(arch.pretraining_warnings(study))
    curves = arch.learning_curves(study)
    caption = "Validation (solid) and training (dotted) loss, and the step that was kept (grey)."
    page.figure(plots.arch.learning_curves(curves), "curves", caption)
    kept = curves[curves["chosen"]].drop(columns="chosen")
    page.table(kept, "kept", "Each task's loss at the step that was kept.")
    if len(checks := arch.start_checks(study)):
        caption = "A probe's validation error, by the trained weights' share. 0 is the start."
        page.table(checks, "start", caption)


def transfer(study: CaptionStudy, page: Section) -> None:
    note = arch.scale_note(study)
    if len(grid := arch.probe_grid(study)):
        caption = f"Test accuracy in per cent, by features and decoder. {note}"
        page.figure(plots.arch.probe_grid(grid), "fig7", caption)
        count = study.settings.pretrain.seeds
        seeds = f"± is the standard deviation over {count} seeds. " * (count > 1)
        seeds += arch.handed_back(study)
        caption = f"Test accuracy in per cent, with 95% intervals. {note} {seeds}".strip()
        page.table(arch.transfer_table(study), "table1", caption)
        caption = "Each column minus I-L, in points of accuracy, with paired 95% intervals."
        page.table(arch.transfer_table(study, "difference"), "table1_differences", caption)
        caption = "Means over the datasets, with paired 95% intervals."
        page.table(arch.mean_gains(study), "table1_mean", f"{caption} {seeds}".strip())
    if len(scores := arch.bridge_scores(study)):
        table = with_intervals(scores, ["encoder", "model"], "metric")
        page.table(table, "bridge", f"{arch.bridge_note(study)} {note}")


def caption_attention(study: CaptionStudy, page: Section) -> None:
    page.table(arch.generated_captions(study).head(8), "captions", "True and generated captions.")
    quality = arch.caption_quality(study)
    page.say(quality)
    caption = f"The forward decoder's attention over a validation bag, by word. {quality}"
    for number, bag in enumerate(arch.described_bags(study), 1):
        page.figure(plots.arch.word_attention(bag), f"fig3_{number}", caption)
    if len(shares := arch.attention_on_named(study)):
        caption = "Each word's mean share of attention, beside the share of the bag's area."
        page.table(shares, "fig3_check", caption)


def intrinsic_dimension(study: CaptionStudy, page: Section) -> None:
    curves, note = arch.dimension_curves(study), arch.dimension_note(study)
    summary, warnings = arch.dimension_summary(curves), arch.dimension_warnings(curves)
    page.table(summary, "fig6_summary", f"Relative intrinsic dimension. {note}")
    caption = f"Score by the size of the subspace; dotted lines have all weights free. {note}"
    page.figure(plots.arch.dimension(curves, summary), "fig6", " ".join([caption, *warnings]))
    page.warn(warnings)
    points = curves.dropna(subset="size").pivot_table("score", "dataset", "size", sort=False)
    page.table(points.reset_index(), "points", "The score at each size.")


SECTIONS: dict[str, tuple[str, Callable[[Any, Section], None]]] = {
    "21_caption_bags": ("Caption bags", caption_bags),
    "22_pretrain": ("Pre-training", pretrain),
    "23_transfer": ("Transfer", transfer),
    "24_caption_attention": ("Captions and attention", caption_attention),
    "25_intrinsic_dimension": ("Intrinsic dimension", intrinsic_dimension),
}
