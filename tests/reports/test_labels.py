"""Reading a class from a report. Every report here is invented."""

import pytest

from recap_lib.reports.labels import LabelReader

KIDNEY = {"CC": ["clear cell", "conventional"], "P": ["papillary"], "CH": ["chromophobe"]}
BREAST = {"IDC": ["invasive ductal"], "ILC": ["invasive lobular"]}
SHORT = {"IDC": ["ductal"], "ILC": ["lobular"]}
IN_SITU = {"IDC": ["invasive ductal carcinoma"], "DCIS": ["ductal carcinoma in situ", "DCIS"]}
CERVIX = {"A": ["adenocarcinoma"], "S": ["squamous cell carcinoma"]}
THYROID = {"P": ["papillary"], "F": ["follicular"], "M": ["medullary"]}
VARIANTS = {"classic": ["papillary carcinoma"], "FV": ["follicular variant"]}
COLON = {"A": ["adenocarcinoma"], "M": ["mucinous"]}
TESTIS = {"S": ["seminoma"], "N": ["non-seminomatous", "embryonal carcinoma"]}
BRAIN = {"A": ["astrocytoma"], "O": ["oligodendroglioma"], "G": ["glioblastoma"]}
LUNG = {"SCLC": ["small cell carcinoma"], "LC": ["large cell carcinoma"]}
PROSTATE = {"benign": ["benign", "negative for malignancy"], "cancer": ["adenocarcinoma"]}
BLADDER = {"Ta": ["non-invasive"], "T1": ["invasive urothelial carcinoma"]}
UTERUS = {"E": ["endometrioid"], "S": ["serous"]}
GRADE = {"low": ["grade 1", "grade 2"], "high": ["grade 3"]}
ER = {"Positive": ["ER positive", "estrogen receptor positive"], "Negative": ["ER negative"]}
BOWEL = {"CD": ["Crohn's disease"], "UC": ["ulcerative colitis"]}
FULL = {"P": ["papillary carcinoma"], "F": ["follicular carcinoma"], "A": ["follicular adenoma"]}
LIVER = {"H": ["hepatocellular carcinoma"], "C": ["cholangiocarcinoma"]}
THYMUS = {"B1": ["type B1"], "B2": ["type B2"], "B3": ["type B3"]}
HER2 = {"+": ["HER2 positive"], "-": ["HER2 negative"]}
LEVEL = {"low": ["low grade"], "high": ["high grade"]}
POLYP = {"TA": ["tubular adenoma"], "SSL": ["sessile serrated"], "N": ["nevus"]}
PLEURA = {"E": ["epithelioid"], "S": ["sarcomatoid"], "B": ["biphasic"]}
NODES = {"N1": ["lymph nodes positive", "node positive", "positive lymph nodes"]}
N_STAGE = NODES | {"N0": ["lymph nodes negative"]}
LVI = {"L1": ["lymphovascular invasion"]}
LVI_PRESENT = {"L1": ["lymphovascular invasion present"]}
TALL = {"P": ["papillary thyroid carcinoma", "papillary carcinoma"], "T": ["tall cell"]}
GLEASON = {"GG1": ["Gleason 3+3"], "GG2": ["Gleason score 3+4=7"], "GG3": ["Gleason 4+3"]}
SUMS = {"6": ["Gleason 6"], "7": ["Gleason score 7"]}
DIFFERENTIATION = {"G2": ["moderately differentiated"], "G3": ["poorly differentiated"]}
DX = "FINAL DIAGNOSIS:\n"


@pytest.mark.parametrize(
    ("classes", "report", "label"),
    [
        (KIDNEY, f"CLINICAL HISTORY: Papillary carcinoma.\n{DX}Chromophobe carcinoma.", "CH"),
        (KIDNEY, f"FROZEN SECTION DIAGNOSIS: Clear cell carcinoma.\n{DX}Papillary carcinoma.", "P"),
        (KIDNEY, f"{DX}Papillary carcinoma.\nHistologic type: clear cell, chromophobe type", "P"),
        (KIDNEY, "Histologic type:\n[ ] Clear cell carcinoma\n[x] Papillary carcinoma", "P"),
        (KIDNEY, "Histologic type:\n___ Clear cell carcinoma\n_X_ Chromophobe carcinoma", "CH"),
        (KIDNEY, "Histologic type: ☐ Clear cell type ☒ Papillary type ☐ Chromophobe type", "P"),
        (KIDNEY, f"{DX}Carcinoma, clear cell type, with papillary features.", "CC"),
        (KIDNEY, f"{DX}Papillary carcinoma with focal clear cell change.", "P"),
        (KIDNEY, f"{DX}Clear cell carcinoma. Incidental papillary adenoma.", "CC"),
        (KIDNEY, f"{DX}Chromophobe carcinoma, not clear cell carcinoma.", "CH"),
        (KIDNEY, f"{DX}Chromophobe carcinoma; no evidence of clear cell or papillary tumor.", "CH"),
        (KIDNEY, f"{DX}No vascular invasion, carcinoma of clear cell type.", "CC"),
        (KIDNEY, f"{DX}Papillary versus clear cell carcinoma, favor papillary carcinoma.", "P"),
        (KIDNEY, f"{DX}Carcinoma, see comment.\nCOMMENT: This is a chromophobe carcinoma.", "CH"),
        (KIDNEY, f"{DX}A. Lymph node: benign.\nB. Kidney: papillary carcinoma.", "P"),
        (KIDNEY, f"{DX}Papillary carcinoma (history of clear cell carcinoma).", "P"),
        (KIDNEY, "History: Clear cell carcinoma?\nKidney, nephrectomy: Papillary carcinoma.", "P"),
        (KIDNEY, f"{DX}RENALCELLCARCINOMA, CHR0MOPHOBETYPE", "CH"),
        (KIDNEY, f"{DX}Carcinoma, papil lary type.", "P"),
        (KIDNEY, f"{DX}Chromophebe carcinoma. Capillary hemangioma.", "CH"),
        (KIDNEY, "Kidney, left: carcinoma, conventional type.", "CC"),
        (BREAST, f"{DX}Invasive lobular carcinoma.\nDuctal carcinoma in situ.", "ILC"),
        (BREAST, f"{DX}INFILTRATING POORLY DIFFERENTIATED DUCT CARCINOMA.", "IDC"),
        (BREAST, f"{DX}Invasive carcinoma of no special type (ductal).", "IDC"),
        (BREAST, f"{DX}Lobular carcinoma, grade 2. Atypical ductal hyperplasia.", "ILC"),
        (SHORT, f"{DX}Invasive and in situ ductal carcinoma. Lobular carcinoma in situ.", "IDC"),
        (SHORT, f"{DX}INVASIVE DUCTAL CARCINOMA WITH LOBULAR. FEATURES.", "IDC"),
        (SHORT, f"{DX}Invasive lobular carcinoma. Intraductal carcinoma.", "ILC"),
        (SHORT, f"{DX}Lobular carcinoma Lymphovascular invasion: absent", "ILC"),
        (IN_SITU, f"{DX}Invasive ductal carcinoma.\nDuctal carcinoma in situ (DCIS).", "IDC"),
        (IN_SITU, f"{DX}Ductal carcinoma in situ.\nNo invasive ductal carcinoma.", "DCIS"),
        (IN_SITU, f"{DX}DCIS.\nInvasive ductal carcinoma: not identified.", "DCIS"),
        (CERVIX, f"{DX}Invasive squamous carcinoma. Adenocarcinoma in situ.", "S"),
        (CERVIX, f"{DX}Adeno- carcinoma. Benign squamous mucosa.", "A"),
        (CERVIX, "Histopathological diagnosis: Adenocarcinoma.\nPost-op diagnosis: ?", "A"),
        (CERVIX, f"{DX}Carcinoma, squamous cell type.", "S"),
        (CERVIX, f"{DX}Non-keratinizing squamous cell carcinoma.", "S"),
        (THYROID, f"{DX}Papillary thyroid carcinoma, follicular variant.", "P"),
        (THYROID, f"{DX}Follicular variant of papillary carcinoma.", "P"),
        (THYROID, f"{DX}Medullary carcinoma. Follicular adenoma. Follicular hyperplasia.", "M"),
        (VARIANTS, f"{DX}Papillary thyroid carcinoma, follicular variant.", "FV"),
        (VARIANTS, f"{DX}Follicular variant of papillary carcinoma.", "FV"),
        (COLON, f"{DX}Mucinous adenocarcinoma.\nMetastatic adenocarcinoma in two nodes.", "M"),
        (COLON, f"{DX}Adenocarcinoma, mucinous type.", "M"),
        (COLON, f"{DX}Adenocarcinoma with mucinous features.", "A"),
        (TESTIS, f"{DX}Nonseminomatous germ cell tumour.", "N"),
        (BRAIN, f"{DX}Glioblastoma (astrocytoma is excluded).", "G"),
        (PROSTATE, f"{DX}A. Benign tissue.\nB. Adenocarcinoma.\nC. Benign tissue.", "cancer"),
        (PROSTATE, f"{DX}Prostate, biopsy: negative for malignancy.", "benign"),
        (PROSTATE, f"{DX}Benign tissue, no evidence of adenocarcinoma.", "benign"),
        (BLADDER, f"{DX}Non-invasive urothelial carcinoma.", "Ta"),
        (BLADDER, f"{DX}Urothelial carcinoma, invasive.", "T1"),
        (UTERUS, f"{DX}Endometrioid adenocarcinoma.\nOvary: serous cystadenoma. Serosa free.", "E"),
        (UTERUS, f"{DX}Endometrial carcinoma, serous type.", "S"),
        (GRADE, f"{DX}Carcinoma, grade III.", "high"),
        (GRADE, f"{DX}Carcinoma, grade 2 of 3.", "low"),
        (ER, f"{DX}Carcinoma.\nImmunohistochemistry: ER: positive, PR: negative.", "Positive"),
        (ER, f"{DX}Carcinoma. ER is negative, HER2 positive.", "Negative"),
        (ER, f"{DX}Carcinoma, oestrogen receptor positive.", "Positive"),
        (FULL, f"{DX}Follicular variant of papillary thyroid carcinoma.", "P"),
        (FULL, f"{DX}Papillary carcinoma, follicular variant.", "P"),
        (FULL, f"{DX}Follicular adenoma. Papillary microcarcinoma.", "P"),
        (LIVER, f"{DX}Intrahepatic cholangiocarcinoma.", "C"),
        (THYMUS, f"{DX}Thymoma, WHO B1.", "B1"),
        (HER2, "HER-2/neu by IHC: Negative. HER2 positive is defined as 3+.", "-"),
        (HER2, "The tumour cells are negative for HER2.", "-"),
        (GRADE, "Adenocarcinoma, G2. Tumor regression grade: 3", "low"),
        (LEVEL, f"{DX}Low-grade carcinoma, non-invasive. High grade dysplasia.", "low"),
        (LEVEL, "Histologic grade: High", "high"),
        (POLYP, f"{DX}Sessile serrated adenoma.", "SSL"),
        (POLYP, f"{DX}Two nevi.", "N"),
        (POLYP, f"{DX}Intradermal naevus.", "N"),
        (PLEURA, f"{DX}Biphasic mesothelioma (60% epithelioid, 40% sarcomatoid).", "B"),
        (TESTIS, "Seminoma: 100%\nEmbryonal carcinoma: 0%", "S"),
        (BRAIN, f"{DX}Astrocytoma.\nIntegrated diagnosis: Glioblastoma.", "G"),
        (CERVIX, f"{DX}Cervix, status post therapy, with frozen section: Adenocarcinoma.", "A"),
        (CERVIX, f"{DX}Previous diagnosis: Adenocarcinoma.\nSquamous cell carcinoma.", "S"),
        (CERVIX, "FROZEN SECTION DIAGNOSIS: Adenocarcinoma.\nFIM4L ~~ ,,", "A"),
        ({"S": ["squamous"]}, f"{DX}Nonkeratinizing squamous epithelial carcinoma.", "S"),
        (BOWEL, f"{DX}Ileum: chronic inflammation, consistent with Crohn's disease.", "CD"),
    ],
)
def test_the_class_is_read(classes, report, label):
    reading = LabelReader(classes)(report)
    assert (reading.label, reading.status) == (label, "read")


@pytest.mark.parametrize(
    ("addendum", "label"),
    [
        ("ADDENDUM: The diagnosis is revised to chromophobe carcinoma.", "CH"),
        ("ADDENDUM: The diagnosis is changed from clear cell to papillary carcinoma.", "P"),
        ("ADDENDUM: The diagnosis of clear cell carcinoma is amended to papillary carcinoma.", "P"),
        ("ADDENDUM: The stains support chromophobe carcinoma rather than clear cell.", "CH"),
        ("ADDENDUM 1:\nDIAGNOSIS: Papillary carcinoma.", "P"),
        ("REVISED DIAGNOSIS:\nPapillary carcinoma.", "P"),
        ("AMENDED FINAL DIAGNOSIS: Kidney: papillary carcinoma.", "P"),
        ("ADDENDUM: The stains exclude papillary carcinoma. The diagnosis is unchanged.", "CC"),
        ("ADDENDUM: The number of nodes with carcinoma is corrected to two.", "CC"),
        ("ADDENDUM: The tumour is reclassified as an oncocytoma.", ""),
        ("ADDENDUM: The stains do not support clear cell carcinoma.", ""),
    ],
)
def test_an_addendum_overrules_only_when_it_means_to(addendum, label):
    assert LabelReader(KIDNEY)(f"{DX}Clear cell carcinoma.\n{addendum}").label == label


@pytest.mark.parametrize(
    ("classes", "report", "status"),
    [
        (KIDNEY, " ", "no report"),
        (KIDNEY, f"{DX}Oncocytoma.", "no class is named"),
        (KIDNEY, f"{DX}Negative for clear cell carcinoma.", "only negated"),
        (
            KIDNEY,
            f"{DX}No evidence of clear cell, papillary, or chromophobe tumor.",
            "only negated",
        ),
        (KIDNEY, f"{DX}Mass, rule out papillary carcinoma.", "only uncertain"),
        (KIDNEY, f"{DX}Oncocytoma vs. chromophobe carcinoma.", "only uncertain"),
        (KIDNEY, f"{DX}Chromophobe carcinoma versus oncocytoma.", "only uncertain"),
        (KIDNEY, f"{DX}Chromophobe carcinoma or oncocytoma.", "only uncertain"),
        (KIDNEY, f"{DX}Clear cell or papillary carcinoma.", "only uncertain"),
        (KIDNEY, f"{DX}Tumor; chromophobe carcinoma cannot be excluded.", "only uncertain"),
        (KIDNEY, f"{DX}Unclassified carcinoma with papillary features.", "only a feature"),
        (KIDNEY, f"{DX}Carcinoma with features of chromophobe carcinoma.", "only a feature"),
        (KIDNEY, f"{DX}Papillary adenoma.", "only another lesion"),
        (KIDNEY, f"CLINICAL HISTORY: Clear cell carcinoma.\n{DX}Scar.", "only in the history"),
        (KIDNEY, "History: Nephrectomy (2015): clear cell carcinoma.", "only in the history"),
        (KIDNEY, "Histologic type:\n[ ] Papillary carcinoma\n[x] Other", "only an unticked option"),
        (KIDNEY, f"{DX}A. Clear cell carcinoma.\nB. Papillary carcinoma.", "several classes"),
        (KIDNEY, f"{DX}Clear cell papillary renal cell tumour.", "several classes"),
        (SHORT, f"{DX}Ductal carcinoma in situ.", "only in situ"),
        (BREAST, f"{DX}Non-invasive ductal carcinoma.", "only in situ"),
        (BREAST, f"{DX}Invasive ductal and lobular carcinoma.", "several classes"),
        (BREAST, f"{DX}Invasive tubular carcinoma.", "no class is named"),
        (CERVIX, f"{DX}Adenosquamous carcinoma. Adenoma.", "no class is named"),
        (BRAIN, f"{DX}Oligoastrocytoma. Reactive astrocytes.", "no class is named"),
        (LUNG, f"{DX}Non-small cell carcinoma.", "only negated"),
        (CERVIX, f"FROZEN SECTION: Adenocarcinoma.\n{DX}Scar.", "only in the frozen section"),
        (FULL, f"{DX}Papillary and follicular carcinoma.", "several classes"),
        (LIVER, f"{DX}Combined hepatocellular-cholangiocarcinoma.", "several classes"),
        (THYMUS, f"{DX}Thymoma, type B2/B3.", "several classes"),
        (THYMUS, f"{DX}Thymoma, type B1 (40%) and B2 (60%).", "several classes"),
        (LIVER, f"{DX}Cirrhosis, at risk of hepatocellular carcinoma.", "only uncertain"),
        (LIVER, f"{DX}The features fall short of cholangiocarcinoma.", "only negated"),
        (LIVER, f"{DX}Scar after therapy for cholangiocarcinoma.", "only an earlier diagnosis"),
        (PLEURA, f"{DX}Epithelioid granulomas.", "only another lesion"),
        (
            PROSTATE,
            f"{DX}A. Benign tissue.\nB. Small cell carcinoma.",
            "tumour is not one of the classes",
        ),
        (GRADE, f"{DX}Carcinoma, grade 2-3.", "only uncertain"),
    ],
)
def test_the_reader_abstains_and_says_why(classes, report, status):
    reading = LabelReader(classes)(report)
    assert (reading.label, reading.status) == ("", status)


@pytest.mark.parametrize(
    "text",
    [
        "Neg for adenocarcinoma.",
        "Adenocarcinoma (-).",
        "Adenocarcinoma -ve.",
        "Mother had adenocarcinoma. Benign cervix.",
        "A precursor of adenocarcinoma.",
        "Metaplasia, as opposed to adenocarcinoma.",
    ],
)
def test_shorthand_for_a_denial_or_somebody_elses_tumour_gives_no_label(text):
    assert not LabelReader(CERVIX)(DX + text).label


def test_the_evidence_is_the_sentence_as_written():
    report = f"HISTORY: Papillary carcinoma.\n{DX}Margins free. Chromophebe CARCINOMA, 3 cm."
    assert LabelReader(KIDNEY)(report).evidence == "Chromophebe CARCINOMA, 3 cm."


def read(classes, diagnosis):
    """The label, or else why there is none."""
    reading = LabelReader(classes)(DX + diagnosis)
    return reading.label or reading.status


@pytest.mark.parametrize(
    ("diagnosis", "result"),
    [
        ("Carcinoma, low grade, 3 cm.", "no class is named"),
        ("Carcinoma, low grade (3.5 x 2 cm).", "no class is named"),
        ("Carcinoma, low-grade, 3 separate nodules.", "no class is named"),
        ("Carcinoma, low grade (3 foci).", "no class is named"),
        ("Carcinoma of the GI tract. Its grade is high.", "no class is named"),
        ("Carcinoma. Stains were attempted on G3.", "only a block's name"),
        ("Carcinoma is seen in blocks A1, B2 and G3.", "only a block's name"),
        ("Carcinoma in one lymph node (G3).", "only a block's name"),
        ("Carcinoma.\nG3: fat, sampled.", "only a block's name"),
        ("Carcinoma, grade 2 (slide G3).", "low"),
        ("Carcinoma, grade 3, 2 cm.", "high"),
        ("Carcinoma, high grade (grade 3 of 3).", "high"),
        ("Carcinoma of the colon (G3).", "high"),
        ("pT2 pN0 G3 R0", "high"),
        ("Carcinoma, grade 3. Chronic hepatitis, grade 1.", "high"),
        ("Invasive carcinoma, grade 1.\nDuctal carcinoma in situ, nuclear grade 3.", "low"),
    ],
)
def test_a_size_or_a_block_is_no_grade(diagnosis, result):
    assert read(GRADE, diagnosis) == result


@pytest.mark.parametrize(
    ("diagnosis", "result"),
    [
        ("Lymph nodes positive: 0/15", "only negated"),
        ("Lymph nodes positive:\n0 of 15", "only negated"),
        ("Lymph nodes positive 0/15", "only negated"),
        ("Lymph nodes positive for carcinoma (0/15).", "only negated"),
        ("Number of positive lymph nodes: none", "only negated"),
        ("Positive lymph nodes = 0", "only negated"),
        ("0/15 lymph nodes positive.", "only negated"),
        ("Zero of fifteen axillary lymph nodes are positive.", "only negated"),
        ("There are 0 positive lymph nodes.", "only negated"),
        ("Lymph nodes positive/examined: 0/15", "only negated"),
        ("Lymph nodes positive:\nLymph nodes examined: 2", "only an empty field"),
        ("Lymph nodes positive: 10/15", "N1"),
        ("Lymph nodes positive: 2 of 15", "N1"),
        ("10/20 lymph nodes positive.", "N1"),
        ("One lymph node positive for carcinoma (0.4 cm).", "N1"),
        ("Lymph nodes: negative (0/15).", "N0"),
    ],
)
def test_a_count_decides_whether_nodes_are_positive(diagnosis, result):
    assert read(N_STAGE, diagnosis) == result


@pytest.mark.parametrize("classes", [LVI, LVI_PRESENT])
@pytest.mark.parametrize(
    ("value", "label"),
    [
        (": No definite invasion seen", ""),
        (":", ""),
        (":\nPerineural invasion: Present", ""),
        (":\nMargins: free", ""),
        (": ____", ""),
        (": N/A", ""),
        (": Cannot be determined", ""),
        (": Present / Absent", ""),
        (" present: No", ""),
        (" present:", ""),
        (" (LVI): negative", ""),
        (" (-)", ""),
        (" - none seen", ""),
        ("\nNot identified", ""),
        (": Present", "L1"),
        (":\nPresent\nPerineural invasion: No", "L1"),
        (" present: Yes", "L1"),
        (" is present.", "L1"),
    ],
)
def test_a_field_is_read_by_its_value(classes, value, label):
    assert LabelReader(classes)(f"{DX}Carcinoma.\nLymphovascular invasion{value}").label == label


@pytest.mark.parametrize(
    "lesion",
    [
        "high grade PIN",
        "high-grade prostatic intraepithelial neoplasia",
        "prostatic intraepithelial neoplasia (PIN), high grade",
        "focal high grade glandular dysplasia",
    ],
)
def test_a_precursor_does_not_grade_the_cancer_beside_it(lesion):
    other = f"\nB. Prostate: {lesion}."
    assert read(LEVEL, f"A. Bladder: urothelial carcinoma.{other}") == "only another lesion's grade"
    assert read(LEVEL, f"A. Bladder: urothelial carcinoma.{other}\nHistologic grade: low") == "low"
    assert read(LEVEL, f"A. Bladder: high grade urothelial carcinoma.{other}") == "high"
    assert read(LEVEL, other) == "high"


@pytest.mark.parametrize("heading", ["ADDENDUM", "COMMENT"])
@pytest.mark.parametrize(
    "text",
    [
        "Roe A, et al. Papillary carcinoma: a review of its diagnosis. Mod Pathol 2001;14:1-9.",
        "Papillary carcinoma revisited. Mod Pathol. 2001;14(2):1-9.",
        "Roe A et al: Papillary carcinoma and its mimics.",
        "Stains were done.\nReferences:\n1. Papillary carcinoma today.",
        "This assay has been validated in papillary carcinoma.",
        "This test is intended as an aid in the diagnosis of papillary carcinoma.",
        "MET mutations confer sensitivity to inhibitors in papillary carcinoma.",
        "Papillary carcinoma is usually positive for this marker.",
        "Papillary carcinomas harbor this mutation.",
        "The drug is indicated for papillary carcinoma.",
    ],
)
def test_a_title_or_a_stock_sentence_is_no_diagnosis(heading, text):
    assert read(KIDNEY, f"Oncocytoma.\n{heading}: {text}") == "only a general statement"
    assert read(KIDNEY, f"Chromophobe carcinoma.\n{heading}: {text}") == "CH"


@pytest.mark.parametrize(
    "text",
    [
        "On review, the tumor in the left kidney is a papillary carcinoma.",
        "The results of the gene tests are in favor of papillary carcinoma.",
        "The findings support a diagnosis of papillary carcinoma, which is usually indolent.",
        "The stains are consistent with papillary carcinoma (Mod Pathol 2001;14:1-9).",
    ],
)
def test_an_addendum_about_this_patient_still_decides(text):
    assert read(KIDNEY, f"Chromophobe carcinoma.\nADDENDUM: {text}") == "P"


@pytest.mark.parametrize(
    "denial",
    [
        "There is no evidence in any of the many sections examined from this specimen of",
        "No morphologic or immunohistochemical evidence of residual or recurrent invasive",
        "There is no evidence, even after deeper levels were cut, of",
        "The sections do not show any of the features that are required for a diagnosis of",
        "Deeper levels and stains fail to reveal",
        "Negative for dysplasia, intestinal metaplasia, Helicobacter organisms, and invasive",
        "No definite residual viable invasive moderately differentiated gland-forming",
        "None of the twelve cores from the left and right lobes contains",
        "The appearances are not consistent with",
        "No histological features to suggest the presence of an underlying invasive",
    ],
)
def test_a_denial_reaches_to_the_end_of_its_clause(denial):
    assert read(CERVIX, f"{denial} adenocarcinoma.") == "only negated"


@pytest.mark.parametrize(
    "lead",
    [
        "No evidence of dysplasia in the overlying mucosa, but there is",
        "No evidence of vascular invasion; margins involved by",
        "There is no evidence of necrosis in this moderately differentiated invasive",
        "The cells are negative for p40 and p63 and CK5 in a pattern consistent with",
        "No lymphovascular invasion is seen near the invasive moderately differentiated",
    ],
)
def test_a_denial_reaches_no_further(lead):
    assert read(CERVIX, f"{lead} adenocarcinoma.") == "A"


@pytest.mark.parametrize(
    "phrase",
    [
        "tall cell",
        "tall cell variant",
        "tall cell carcinoma",
        "papillary thyroid carcinoma, tall cell variant",
        "tall cell variant of papillary thyroid carcinoma",
    ],
)
@pytest.mark.parametrize(
    ("diagnosis", "label"),
    [
        ("Papillary thyroid carcinoma, tall cell variant.", "T"),
        ("Papillary carcinoma (2 cm), left upper lobe, tall cell subtype.", "T"),
        ("Tall cell variant of papillary carcinoma.", "T"),
        ("Papillary thyroid carcinoma.\nTall cell variant.", "T"),
        (
            "Papillary thyroid carcinoma.\nHistologic type: Papillary carcinoma, tall cell variant",
            "T",
        ),
        ("Papillary thyroid carcinoma with tall cell features.", "P"),
        ("Papillary thyroid carcinoma, not the tall cell variant.", "P"),
    ],
)
def test_a_variant_comes_before_its_general_class(phrase, diagnosis, label):
    assert read(TALL | {"T": [phrase]}, diagnosis) == label


@pytest.mark.parametrize(
    ("classes", "score", "result"),
    [
        (GLEASON, "Gleason score 7 (4+3)", "GG3"),
        (GLEASON, "Gleason's grade 3 + 4 (7/10), tertiary pattern 5", "GG2"),
        (GLEASON, "Gleason score (primary + secondary pattern): 4 + 3", "GG3"),
        (GLEASON, "acinar.\nPrimary Gleason pattern: 4\nSecondary Gleason pattern: 3", "GG3"),
        (GLEASON, "Gleason score 7 (4+3).\nA small focus is Gleason 3+3=6", "several classes"),
        (GLEASON, "Gleason 4+3=9", "no class is named"),
        (SUMS, "Gleason 4+3", "7"),
        (SUMS, "Gleason's sum: 6", "6"),
    ],
)
def test_a_gleason_score_is_read_in_any_spelling(classes, score, result):
    assert read(classes, f"Adenocarcinoma, {score}.") == result


@pytest.mark.parametrize(
    ("grade", "result"),
    [
        ("moderately to poorly", "several classes"),
        ("poorly to moderately", "several classes"),
        ("moderate-to-poorly", "several classes"),
        ("moderately/poorly", "several classes"),
        ("moderately to focally poorly", "several classes"),
        ("well to moderately", "only uncertain"),
        ("poorly", "G3"),
    ],
)
def test_a_range_of_grades_is_neither_of_its_ends(grade, result):
    assert read(DIFFERENTIATION, f"Invasive {grade} differentiated carcinoma.") == result
    assert read(DIFFERENTIATION, f"Carcinoma, {grade} differentiated.") == result


def test_a_range_within_one_class_is_that_class():
    classes = {"low": ["well differentiated", "moderately differentiated"]}
    assert read(classes, "Well to moderately differentiated carcinoma.") == "low"


def test_another_language_gives_no_label():
    reading = LabelReader(PROSTATE)("Próstata: Hiperplasia benigna. Ausência de adenocarcinoma.")
    assert (reading.label, reading.status) == ("", "not in English")
