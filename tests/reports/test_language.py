"""Telling English reports from others. Every report here is invented."""

import pytest

from recap_lib.reports.language import is_english


@pytest.mark.parametrize(
    "report",
    [
        "",
        "Adenocarcinoma.",
        "Prostate, TURP: BPH.",
        "Dr De la Cruz, Los Angeles: lentigo maligna melanoma, left ear.",
        "DES exposure; CIN 1",
        "Patient: Inga Nie. Diagnosis: invasive carcinoma of the left breast, with free margins.",
        "EJ vein: tumour thrombus.",
        "Hürthle cell adenoma, 40 μm, β-catenin +",
        "De novo glioblastoma, en bloc resection.",
        "Colon: adenocarcinoma, G2, pT3 pN0 (0/12) L0 V0 R0",
        "Patient: José García. Diagnosis: melanoma.",
        "Histopathological diagnosis: Carcinoma ductale invasivum mammae sinistrae.",
        "Tumor size: 2 cm\nLVI: no\nER: pos\nMET: neg",
        "FIM4L ~~ ,, rn il l1 Kidney, left: carcinorna, clear cell",
    ],
)
def test_english_passes(report):
    assert is_english(report)


@pytest.mark.parametrize(
    "report",
    [
        "Próstata, biópsia: Ausência de adenocarcinoma.",
        "Carcinoma ductal invasivo, grau 2.",
        "SIN EVIDENCIA DE CARCINOMA",
        "Negativo para adenocarcinoma.",
        "Mammella: carcinoma duttale infiltrante.",
        "Negativo per adenocarcinoma.",
        "No se observa adenocarcinoma.",
        "Geen adenocarcinoom.",
        "Rozpoznanie: Nie stwierdzono utkania adenocarcinoma. Marginesy wolne od nacieku.",
        "Diagnos: Inga tecken på adenocarcinoma.",
        "Diagnosis: Tidak ditemukan adenocarcinoma pada sediaan ini.",
        "Diagnostic: Nu se observă adenocarcinoma.",
        "Dijagnoza: Nema znakova adenocarcinoma u uzorku.",
        "Plaveiselcelcarcinoom, matig gedifferentieerd.",
        "Kein Anhalt für Malignität.",
        "Klarzelliges Nierenzellkarzinom, G2.",
        "Absence d'adénocarcinome.",
        "Carcinome canalaire infiltrant.",
        "Аденокарцинома не обнаружена.",
        "Αδενοκαρκίνωμα",
        "前列腺:未见adenocarcinoma",
        "선암종 없음 (adenocarcinoma)",
        "لا يوجد سرطان",
    ],
)
def test_another_language_does_not(report):
    assert not is_english(report)
