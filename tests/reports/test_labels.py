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


def test_the_evidence_is_the_sentence_as_written():
    report = f"HISTORY: Papillary carcinoma.\n{DX}Margins free. Chromophebe CARCINOMA, 3 cm."
    assert LabelReader(KIDNEY)(report).evidence == "Chromophebe CARCINOMA, 3 cm."
