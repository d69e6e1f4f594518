"""Synthetic reports. The diagnosis leaks into the microscopic section, as it does in real ones."""

import numpy as np

DESCRIPTIONS = {
    "nests": (
        "grows in rounded nests separated by fibrous stroma",
        "is arranged in compact nests",
        "forms well-defined nests of cells",
    ),
    "glands": (
        "forms glands with open lumina",
        "is composed of round glands lined by one layer of cells",
        "grows as back-to-back glands",
    ),
    "cords": (
        "infiltrates in thin parallel cords",
        "is arranged in long wavy cords",
        "forms cords that are one cell thick",
    ),
    "sheets": (
        "grows in solid sheets without intervening stroma",
        "is composed of diffuse sheets of cells",
        "forms confluent sheets",
    ),
}
DIAGNOSES = {"clear": "clear cell carcinoma", "oncocytic": "oncocytic carcinoma"}
ASIDES = (
    "Mitotic figures are rare.",
    "No necrosis is seen.",
    "The nuclei are round and uniform.",
    "Vascular invasion is not identified.",
)


def write_report(
    architecture: str, label: str, microscopic: bool, random: np.random.Generator
) -> str:
    """A report on the index lesion; without `microscopic`, that section holds only boilerplate."""
    diagnosis = DIAGNOSES[label]
    narrative = "Microscopic examination performed."
    if microscopic:
        narrative = (
            f"The index lesion {random.choice(DESCRIPTIONS[architecture])}. "
            f"{random.choice(ASIDES)} The findings are those of {diagnosis}, "
            f"pT{random.integers(1, 4)}a N0."
        )
    heading = random.choice(["MICROSCOPIC DESCRIPTION:", "Microscopy:", "Microscopic Examination"])
    return "\n".join(
        [
            "SURGICAL PATHOLOGY REPORT (synthetic)",
            f"CLINICAL HISTORY: {random.choice(['Left', 'Right'])} renal mass.",
            "GROSS DESCRIPTION: Received in formalin is a tan wedge of kidney with two nodules, "
            f"the larger {random.uniform(1, 5):.1f} cm.",
            heading,
            narrative,
            f"FINAL DIAGNOSIS: Kidney, partial nephrectomy: {diagnosis.upper()}.",
            "Page 1 of 1",
        ]
    )
