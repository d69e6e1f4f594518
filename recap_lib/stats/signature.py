"""Whether features come from one encoder, where their files do not say.

Under one encoder, a slide's patches vary along the same few axes in every organ and hospital, and
under another along unrelated ones. Many encoders also give every slide much the same mean profile.
"""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from recap_lib.stats.familiarity import Gaussian, Sketch, are_vectors, patch_statistics

MIN_WIDTH, MIN_SLIDES, MIN_PATCHES = 32, 8, 4  # below which chance decides
MAIN_AXES = 1 / 8  # of all, so that is their share of an unrelated encoder's variance
MIN_MAIN_SHARE, TYPICAL_MAIN_SHARE = 0.165, 0.3  # of a slide's variance
MIN_PROFILE_CORRELATION, TYPICAL_CORRELATION = 0.3, 0.9
MAX_SCALE_RATIO = 3
MIN_STRAY_SLIDES = 3
MIN_VECTORS = 32  # slides, if each has only one


@dataclass(frozen=True)
class Signature:
    profile: np.ndarray  # [D]; empty unless the slides resemble it
    patches: Gaussian | None  # None unless their patches vary along its main axes
    min_correlation: float = MIN_PROFILE_CORRELATION

    @classmethod
    def of(cls, slides: Sequence[Sketch]) -> Self:
        means = np.stack([slide.mean for slide in slides])
        if means.shape[1] < MIN_WIDTH or len(slides) < 2:
            return cls(np.zeros(0), None)
        half = patch_statistics(slides[::2])
        usual_share = np.median([_shares(half, slide).sum() for slide in slides[1::2]])
        patches = patch_statistics(slides) if usual_share > TYPICAL_MAIN_SHARE else None
        usual = np.quantile([*map(correlation, means, means.sum(0) - means)], 0.05)
        # Another organ has another profile, unless that is much the same for all slides.
        if usual > (TYPICAL_CORRELATION if patches else MIN_PROFILE_CORRELATION):
            return cls(means.mean(0), patches, min(MIN_PROFILE_CORRELATION, usual / 2))
        return cls(np.zeros(0), patches)

    @property
    def can_tell(self) -> bool:
        return bool(self.patches or len(self.profile))

    def is_foreign(self, slide: Sketch) -> bool:
        if len(self.profile) and correlation(slide.mean, self.profile) < self.min_correlation:
            return True
        return bool(self.patches and _shares(self.patches, slide).sum() < MIN_MAIN_SHARE)

    def are_foreign_vectors(self, slides: Sequence[Sketch]) -> bool:
        """One vector a slide tells little alone, but many vary as one slide's patches do."""
        known = self.patches.axes.shape[1] + 1 if self.patches else 0  # vectors that it rests on
        if known < MIN_VECTORS or len(slides) < MIN_SLIDES or not are_vectors(slides):
            return False
        return self.is_foreign(Sketch.of(np.stack([slide.mean for slide in slides])))

    def is_rescaled(self, slide: Sketch) -> bool:
        if self.patches:
            usual = np.linalg.norm([self.patches.centre, self.patches.scale])
            size = np.linalg.norm(slide.patches) / len(slide.patches) ** 0.5
        else:
            usual, size = np.linalg.norm(self.profile), np.linalg.norm(slide.mean)
        return self.can_tell and not usual / MAX_SCALE_RATIO <= size <= usual * MAX_SCALE_RATIO


def _shares(cohort: Gaussian, slide: Sketch) -> np.ndarray:
    """Each main axis's, of the variance among a slide's patches; or if they are few, about the
    cohort's centre."""
    varies = len(slide.patches) >= MIN_PATCHES and np.ptp(slide.patches, axis=0).any()
    z = (slide.patches - (slide.patches.mean(0) if varies else cohort.centre)) / cohort.scale
    z -= z.mean(1, keepdims=True)  # rectified features all rise together, under any encoder
    main = z @ cohort.axes[:, : int(MAIN_AXES * z.shape[1])]
    return (main**2).sum(0) / (z**2).sum() if z.any() else np.ones(main.shape[1])


def has_main_axes(cohort: Gaussian) -> bool:
    """The same from the statistics alone. The first two axes may only be the classes'."""
    width, rest = len(cohort.centre), cohort.variances[2:-1]
    share = rest[: int(MAIN_AXES * width) - 2].sum() / (width - cohort.variances[:2].sum())
    return width >= MIN_WIDTH and share > TYPICAL_MAIN_SHARE


def correlation(a: np.ndarray, b: np.ndarray) -> float:
    with np.errstate(invalid="ignore", divide="ignore"):
        return float(np.nan_to_num(np.corrcoef(a, b)[0, 1]))


def of_another_encoder(slides: Sequence[Sketch]) -> list[int]:
    """The places of the slides that do not share the others' encoder; empty if all do.

    The slides are split in two, by their means and by the axes along which they vary, and each
    part is tried against the other. A few strays also stand out against the whole cohort.
    """
    from sklearn.cluster import KMeans
    from sklearn.preprocessing import normalize

    means = np.stack([slide.mean for slide in slides])
    if means.shape[1] < MIN_WIDTH or len(np.unique(means, axis=0)) <= MIN_SLIDES:
        return []
    cohort = patch_statistics(slides)
    along_axes = np.sqrt([_shares(cohort, slide) for slide in slides])
    for points in (means, normalize(means), normalize(along_axes)):
        with warnings.catch_warnings(action="ignore"):  # that all the points are the same
            cluster = KMeans(2, n_init=10, random_state=0).fit_predict(points)
        fewer, more = sorted((np.flatnonzero(cluster == side).tolist() for side in (0, 1)), key=len)
        for part, rest in ((fewer, more), (more, fewer)):
            if odd := _foreign_part(slides, part, rest):
                return odd
    everybody = Signature(np.zeros(0), Signature.of(slides).patches)
    strays = [i for i, slide in enumerate(slides) if everybody.is_foreign(slide)]
    return strays if len(strays) >= MIN_STRAY_SLIDES else []


def _foreign_part(slides: Sequence[Sketch], part: list[int], rest: list[int]) -> list[int]:
    """Those of `part` that are foreign to the `rest`, if they are too many to be chance."""
    fewest = MIN_VECTORS if are_vectors(slides) else MIN_SLIDES
    if not part or len(rest) < max(fewest, len(part) / 2):  # a few alike are no yardstick
        return []
    known = Signature.of([slides[i] for i in rest])
    if len(profile := known.profile):
        # A class's own pattern is in a few features, or is the opposite of another class's.
        spread = abs(profile - np.median(profile))
        alike = correlation(profile, np.mean([slides[i].mean for i in part], 0))
        if alike < -MIN_PROFILE_CORRELATION or np.median(spread) < spread.mean() / 2:
            known = Signature(np.zeros(0), known.patches)
    if known.are_foreign_vectors([slides[i] for i in part]):
        return part
    odd = [i for i in part if known.is_foreign(slides[i]) or known.is_rescaled(slides[i])]
    return odd if len(odd) > max(len(part) / 2, 1) else []
