"""Reading a table and finding its slides' files, by cohort size: python benchmarks/finding.py"""

import tempfile
import time
from pathlib import Path

from measuring import quickest

from recap_lib.cohort.ids import SLIDE_SUFFIXES
from recap_lib.cohort.joining import read_cohort
from recap_lib.cohort.sources import Folder

# How a patient's file is named, and how the table names it.
LAYOUTS = {
    "one folder": ("{}.svs", "{}"),
    "one file name": ("{}/HE.svs", "{}/HE.svs"),
    "DICOM folders": ("{}/1.dcm", "{}"),
}


def measure(root: Path, slides: int, file: str, slide_id: str) -> dict[str, float]:
    cases = [f"P{number}" for number in range(slides)]
    for path in (root / "slides" / file.format(case) for case in cases):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    rows = "".join(f"{slide_id.format(case)},{case}\n" for case in cases)
    (root / "slides.csv").write_text(f"slide_id,case_id\n{rows}")

    def find() -> list[Path]:
        folder = Folder(root / "slides", SLIDE_SUFFIXES)
        return [folder.find(slide_id.format(case)) for case in cases]

    jobs = {"table": lambda: read_cohort(root / "slides.csv"), "files": find}
    return quickest(jobs, 2, time.process_time)


if __name__ == "__main__":
    for layout, names in LAYOUTS.items():
        for slides in (900, 9000):
            with tempfile.TemporaryDirectory() as root:
                seconds = measure(Path(root), slides, *names)
            parts = ", ".join(f"{job} {taken:.2f}" for job, taken in seconds.items())
            print(f"{layout}, {slides:,} slides, CPU seconds: {parts}")
