"""Fields as reports state them. All sentences are invented."""

import numpy as np
import pandas as pd
import pytest

import recap_lib as rl
from recap_lib.reports.fields.reader import FIELDS

LVI, PNI = "lymphovascular_invasion", "perineural_invasion"


def read(text, heading="FINAL DIAGNOSIS:\n", **options):
    rows = rl.read_fields({"p": heading + text}, **options)
    assert rows["evidence"].all() and rows["field"].is_unique
    for row in rows[rows["field"].isin(FIELDS)].itertuples():
        assert row.value in (FIELDS[row.field].levels or [f"{float(row.value):g}"])
    return dict(zip(rows["field"], rows["value"], strict=True))


@pytest.mark.parametrize(
    ("text", "tnm"),
    [
        ("Carcinoma, pT3aN0.", ("T3a", "N0", None)),
        ("Carcinoma, ypT3 ypN1b ypM1a.", ("T3", "N1b", "M1a")),
        ("Carcinoma, ypT0N0.", ("T0", "N0", None)),
        ("Carcinoma, pTlc pNO (sn) pMX.", ("T1c", "N0", None)),
        ("TNM STAGE: T2NOMO.", ("T2", "N0", "M0")),
        ("PATHOLOGIC STAGE: PT1B, PN1MI", ("T1b", "N1mi", None)),
        ("Carcinoma, pT1a1 pN0(i+).", ("T1a", "N0", None)),
        ("Pathological staging: p T 2 N 1a M X.", ("T2", "N1a", None)),
        ("Primary tumor (pT):\npT2\nRegional lymph nodes (pN):\npN1", ("T2", "N1", None)),
        ("Bladder: pTis, pT3b pN2. Prostate: pT2a pN0.", ("T3b", "N2", None)),
        ("Left: pT1a. Right: pT3a.", (None, None, None)),
        ("Ductal carcinoma in situ, pTis.", ("Tis", None, None)),
        ("Carcinoma, pTX pNX.", (None, None, None)),
        ("Carcinoma, pT2-3.", (None, None, None)),
        ("Carcinoma, pT1 or pT2.", (None, None, None)),
        ("Carcinoma, cT3 cN1, after treatment.", (None, None, None)),
        ("Carcinoma. Clinical stage: T3 N1 M0.", (None, None, None)),
        ("History of pT1 urothelial carcinoma. Now carcinoma, pT3a.", ("T3a", None, None)),
        ("Tumor is in blocks T1 and T2. NO TUMOR AT THE INK. IT DOES NOT INVADE.", (None,) * 3),
        ("Lymph node, subinnominate, N2 station: PENDING. SUBINNOMINATE.", (None,) * 3),
        ("MINOR COMPONENT. MINIMAL CHANGE. STAGE: MICROSCOPIC NOTE.", (None,) * 3),
        ("Stage:\n[ ] pT1\n[x] pT2\n[ ] pT3", ("T2", None, None)),
        ("Stage: pT1: small. pT2: larger. pT3: largest.", (None,) * 3),
        ("pT Category ...... pT3\npN Category\npN1 cM0", ("T3", "N1", None)),
        ("Adenocarcinoma. MRI staging T3 N1.", (None, None, None)),
        ("Carcinoma, pT3. The findings do not meet criteria for pT4.", ("T3", None, None)),
        ("Previous resection was staged pT3 pN1. Now pT2.", ("T2", None, None)),
        ("The tumor is upstaged from pT1b to pT3a.", ("T3a", None, None)),
        ("pT3.\nADDENDUM: Amended. The stage is pT2, not pT3.", ("T2", None, None)),
        ("pT3.\nADDENDUM: Amended.\nPathologic stage: pT4a", ("T4a", None, None)),
        ("Carcinoma, pT3 pN0.\nADDENDUM: The stage is revised to pT2.", ("T2", "N0", None)),
        ("Carcinoma, pT3.\nADDENDUM: The stage is changed from pT3 to pT4a.", ("T4a", None, None)),
    ],
)
def test_tnm(text, tnm):
    assert tuple(map(read(text).get, "tnm")) == tnm


@pytest.mark.parametrize(
    ("text", "positive", "examined", "n"),
    [
        ("Lymph nodes positive: 0/15", "0", "15", "N0"),
        ("Metastatic carcinoma in two of fifteen lymph nodes.", "2", "15", None),
        ("Metastatic carcinoma in two (2) of twenty-three (23) nodes (2/23).", "2", "23", None),
        ("Twelve lymph nodes, negative for carcinoma.", "0", "12", "N0"),
        ("No metastasis in any of 14 lymph nodes.", "0", "14", "N0"),
        ("None of the 9 lymph nodes is involved.", "0", "9", "N0"),
        ("Three of three lymph nodes are negative for tumor.", "0", "3", "N0"),
        ("Lymph nodes: negative.", "0", None, "N0"),
        (
            "A. Lymph node, station 4: One lymph node, negative (0/1).\n"
            "B. Lymph node, station 7: One lymph node, negative (0/1).\n"
            "C. Lobe: Metastatic carcinoma in 2 of 6 hilar lymph nodes.",
            *("2", "8", None),
        ),
        ("Left nodes: 1/4. Right nodes: 0/6. Lymph nodes in all: 1/10.", "1", "10", None),
        ("Lymph nodes: level II 1/5, level III 0/5, level IV 0/5.", "1", "15", None),
        (
            "Left nodes 1/4.\nNumber of lymph nodes examined: 18\nNumber involved: 3",
            "3",
            "18",
            None,
        ),
        (
            "Number of lymph nodes with tumor: 0\nNumber of lymph nodes examined: 21",
            "0",
            "21",
            "N0",
        ),
        ("Nodes with Tumor\n2\nNodes Examined ...... Exact number: 15", "2", "15", None),
        ("All regional lymph nodes negative\nNumber of Lymph Nodes Examined: 22", "0", "22", "N0"),
        (
            "Nodes with Macrometastases (>2 mm): 2\nNodes with Micrometastases: 1\n"
            "Nodes with Isolated Tumor Cells: 1\nNodes Examined: 12\nSentinel Nodes Examined: 3",
            *("3", "12", None),
        ),
        ("Nodes with Micrometastases: 0\nNodes Examined: 12", None, None, None),
        ("Number of positive nodes: 1/5. Celiac node: one node, negative.", None, None, None),
        ("Eighteen lymph nodes, three of which contain carcinoma.", "3", "18", None),
        ("A. One lymph node with metastasis.\nB. Two lymph nodes, negative.", "1", "3", None),
        ("Isolated tumor cells in one of two lymph nodes.", "0", "2", "N0"),
        ("Two nodes, negative on cytokeratin immunostains (0/2).", "0", "2", "N0"),
        ("Left nodes: 0/6.\nRight nodes: 0/6.", "0", "12", "N0"),
        ("Left nodes: 1/2.\nRight nodes: 0/3.\nPara-aortic nodes: 0/5.", "1", "10", None),
        ("Lymph nodes:\nLevel II: 2/5\nLevel III: 0/6", "2", "11", None),
        ("Metastasis in 1 of 3 nodes.\nCOMMENT: It involves 1 of 3 nodes.", "1", "3", None),
        ("Nodes: 0/3.\nADDENDUM: Levels show metastasis in 1 of 3 nodes.", "1", "3", None),
        ("Metastasis in 2 of 15 nodes. The other 13 nodes are negative.", "2", "15", None),
        ("Metastasis in 1/1 node; five further nodes are negative.", "1", "6", None),
        ("Metastasis in 3 of 20 nodes, including 1 of 2 sentinel nodes.", "3", "20", None),
        ("13 of 15 lymph nodes are negative for tumor.", "2", "15", None),
        ("Five nodes, negative. Endosalpingiosis in 2 of 5 nodes.", "0", "5", "N0"),
        ("Twelve nodes, negative. Tumor deposits: Present.", "0", "12", None),
        ("Lymph node: large B-cell lymphoma, negative for CD10.", None, None, None),
        ("Carcinoma in 3 of 6 cores; lymph nodes not included.", None, None, None),
        ("Carcinoma, pT3 pN2 (5/19).", "5", "19", "N2"),
        ("Left node: negative (0/1). Right nodes: metastatic carcinoma.", None, None, None),
        ("Lymph nodes: not submitted. Grade 2/3.", None, None, None),
        ("No lymph nodes are identified.", None, None, None),
        ("Lymph node, level 4/5, excised on 1/12/2019: fat.", None, None, None),
        ("One lymph node with a 2/3 mm cyst.", None, None, None),
    ],
)
def test_nodes(text, positive, examined, n):
    found = read(text)
    assert [*map(found.get, ("nodes_positive", "nodes_examined", "n"))] == [positive, examined, n]


@pytest.mark.parametrize(
    ("text", "lvi", "pni"),
    [
        ("Lymphovascular invasion: No definite invasion seen.", "absent", None),
        ("Lymphovascular invasion:\nPerineural invasion: Present", None, "present"),
        ("Lymph-vascular invasion: Not identified\nPerineural invasion:", "absent", None),
        ("Lymphatic and/or vascular invasion: Present", "present", None),
        ("No lymphovascular or perineural invasion is seen.", "absent", "absent"),
        ("Lymphovascular and perineural invasion are not identified.", "absent", "absent"),
        ("Carcinoma with extensive lymphovascular and perineural invasion.", "present", "present"),
        ("No necrosis, but there is perineural invasion.", None, "present"),
        (
            "Perineural invasion is present, lymphovascular invasion is not seen.",
            "absent",
            "present",
        ),
        ("Lymphatic invasion: present. Venous invasion: absent.", "present", None),
        ("Lymphatic invasion: indeterminate. Venous invasion: absent.", None, None),
        ("Angiolymphatic invasion. Absent. Calcification. Present.", "absent", None),
        ("Foci suspicious for lymphovascular invasion are present.", None, None),
        ("Lymphovascular invasion cannot be excluded.", None, None),
        ("Lymphovascular invasion: [ ] Present [x] Not identified", "absent", None),
        ("Lymphovascular invasion: Yes / No", None, None),
        ("Carcinoma, pT3 pN0 L0 V0 Pn1 R0.", "absent", "present"),
        ("Carcinoma, pT3, L1, V0.", "present", None),
        ("Carcinoma of the LIVER, pT1, and the L1 vertebra.", None, None),
        ("Vascular Invasion: Small vessel\nPerineural Invasion: None", "present", "absent"),
        ("**LVI** | Present\nPerineural invasion \u2013 not identified", "present", "absent"),
        ("No perineural invasion, lymphovascular invasion present.", "present", "absent"),
        ("No pleural, vascular, lymphatic or perineural invasion present.", "absent", "absent"),
        ("Margins are negative for tumor and LVI is present.", "present", None),
        ("Carcinoma of no special type, with LVI.", "present", None),
        ("Neither lymphovascular nor perineural invasion is seen.", "absent", "absent"),
        ("Stains are performed to assess for lymphovascular invasion.", None, None),
        ("Renal vein invasion: present.", None, None),
        ("LVI: absent.\nADDENDUM: The diagnosis is amended: LVI is present.", "present", None),
    ],
)
def test_invasion_absent_is_not_unstated(text, lvi, pni):
    found = read(text)
    assert (found.get(LVI), found.get(PNI)) == (lvi, pni)


@pytest.mark.parametrize(
    ("field", "text", "value"),
    [
        ("grade", "Carcinoma, Fuhrman nuclear grade III of IV.", "G3"),
        ("grade", "Carcinoma, WHO/ISUP grade 2.", "G2"),
        ("grade", "Carcinoma, moderately differentiated.", "G2"),
        ("grade", "Carcinoma, low grade, 3 cm.", "low"),
        ("grade", "Carcinoma. Stains were attempted on G3.", None),
        ("grade", "Carcinoma, moderately to poorly differentiated.", None),
        ("grade", "Carcinoma, grade 2-3.", None),
        ("grade", "Carcinoma, grade 2, focally grade 3.", "G3"),
        ("grade", "Invasive carcinoma, Nottingham grade 1. Nuclear grade 2. DCIS, grade 3.", "G1"),
        ("grade", "Bladder: urothelial carcinoma. Prostate: high grade PIN.", None),
        ("grade", "Adenocarcinoma, Gleason grade 4+3, grade group 3.", None),
        ("grade", "Differentiation by predominant area: Poor", "G3"),
        ("grade", "Differentiation: Well Moderate Poor", None),
        ("grade", "Low grade (well to moderately differentiated) carcinoma.", "low"),
        ("grade", "Carcinoma, G2. Treatment effect: grade 3.", "G2"),
        ("grade", "Undifferentiated pleomorphic sarcoma.", None),
        ("grade", "Prostatic adenocarcinoma, ISUP grade 2.", None),
        ("grade", "Carcinoma, grade 3.\nADDENDUM: Revised from grade 3 to grade 2.", "G2"),
        ("grade", "Carcinoma. Tumor regression grade 2.", None),
        ("gleason", "Adenocarcinoma, Gleason score 7 (4+3), tertiary pattern 5.", "4+3"),
        ("gleason", "Primary Gleason pattern: 3\nSecondary Gleason pattern: 4", "3+4"),
        ("gleason", "Prior biopsy with Gleason 3+3. Adenocarcinoma, Gleason 4+4=8.", "4+4"),
        ("gleason", "A. Gleason 3+3=6.\nB. Gleason 4+3=7.\nC. Gleason 3+4=7.", "4+3"),
        ("gleason", "A. Gleason 4+4=8.\nB. Gleason 3+3=6.\nOverall Gleason score: 3+4=7.", "3+4"),
        ("gleason", "Prostatectomy. Left: Gleason 3+3=6. Right: Gleason 4+4=8.", None),
        ("gleason", "Gleason 3+4=7.\nNOTE: Group 1 is Gleason 3+3, group 4 Gleason 4+4.", "3+4"),
        ("gleason", "Adenocarcinoma, Gleason score 7.", None),
        ("grade_group", "Adenocarcinoma, Gleason 3+4=7.", "2"),
        ("grade_group", "Adenocarcinoma, Gleason 5+3=8.", "4"),
        ("grade_group", "Adenocarcinoma, Grade Group 5.", "5"),
        ("grade_group", "Adenocarcinoma, Gleason 3+3=6, grade group 4.", None),
        ("stage", "Carcinoma, AJCC stage IIIA.", "IIIA"),
        ("stage", "Carcinoma (FIGO IC3).", "IC3"),
        ("stage", "FIGO stage: IB.", "IB"),
        ("stage", "Carcinoma. Chronic hepatitis, grade 2, stage III.", None),
        ("stage", "Carcinoma, pT3 pN0.", None),
        ("size_mm", "Tumor size: 2.0 x 3.1 x 1.5 cm", "31"),
        ("size_mm", "Tumour size (greatest dimension): 31 mm", "31"),
        ("size_mm", "Carcinoma, 3,1 cm, located 5 cm from the margin.", "31"),
        ("size_mm", "A 12 cm segment of colon with a 4.5 cm ulcerated adenocarcinoma.", "45"),
        ("size_mm", "Carcinoma, 8 mm. Lymph node with metastatic carcinoma, 2.2 cm.", "8"),
        ("size_mm", "Carcinoma, 0.2 cm from the inked margin.", None),
        ("size_mm", "Carcinoma. pT2: Tumor more than 2 cm but not more than 5 cm.", None),
        ("size_mm", "Tumor Size: Greatest dimension (Centimeters): 4.5 cm", "45"),
        ("size_mm", "Maximum diameter of tumour (mm): 35", "35"),
        ("size_mm", "Tumor size: 8 mm x 1.2 cm", "12"),
        ("size_mm", "Two foci of carcinoma, measuring 1.1 cm and 2.2 cm.", "22"),
        ("size_mm", "Carcinoma.\nSize: 15 mm\nDCIS: present\nSize: 40 mm", "15"),
        ("size_mm", "Residual carcinoma, 8 mm, in a tumor bed measuring 35 mm.", "8"),
        ("size_mm", "Colon, mass, 25 cm, biopsy: adenocarcinoma.", None),
        ("size_mm", "Tumor size: 2.5 cm.\nADDENDUM: The tumor size is corrected to 1.5 cm.", "15"),
        ("margins", "Margins are negative for invasive and in situ carcinoma.", "negative"),
        ("margins", "Radial margin involved, lymph nodes negative.", "positive"),
        ("margins", "The deep margin is not free of tumor.", "positive"),
        ("margins", "Margins:\nProximal: Negative\nRadial: Positive", "positive"),
        ("margins", "Margins negative. Inflammation extends to the distal margin.", "negative"),
        ("margins", "Basal cell carcinoma, incompletely excised.", "positive"),
        ("margins", "Re-excision to obtain negative margins is recommended.", None),
        ("margins", "All margins are free of tumor.", "negative"),
        ("margins", "Proximal margin: negative. Radial margin: involved by carcinoma.", "positive"),
        ("margins", "Carcinoma extends to the inked margin.", "positive"),
        ("margins", "Carcinoma does not extend to the inked margin.", "negative"),
        ("margins", "Carcinoma extends to within 1 mm of the margin.", None),
        ("margins", "Margins involved by invasive carcinoma: No", "negative"),
        ("margins", "Carcinoma is present at the margin.\nNew deep margin: negative.", None),
        ("margins", "Carcinoma, pT3 pN0 R1.", "positive"),
        ("margins", "SIZE OF TUMOR 1.7 CM.", None),
    ],
)
def test_a_field(field, text, value):
    assert read(text).get(field) == value


def test_the_history_and_other_languages_give_nothing():
    history = "CLINICAL HISTORY: T2 N1 carcinoma, grade 3, 4 cm, with positive margins.\n"
    assert read("Scar.", history + "DIAGNOSIS: ") == {}
    assert read("Ausência de invasão vascular no carcinoma, pT2 pN0.", "DIAGNÓSTICO: ") == {}


OWN = {
    "necrosis": {"present": ["tumor necrosis", "necrosis"]},
    "side": {"classes": {"left": ["left"], "right": ["right"]}},
    "ki67": {"number": ["Ki-67", "MIB1"], "unit": "%"},
    "depth": {"number": "depth of invasion", "unit": "mm"},
}


@pytest.mark.parametrize(
    ("text", "values"),
    [
        (
            "Left kidney: carcinoma with necrosis. Ki67 index: 12.5%.",
            ("present", "left", "12.5", None),
        ),
        (
            "Kidney, right: Carcinoma. Tumour necrosis: absent. MIB-1 is 5 %.",
            ("absent", "right", "5", None),
        ),
        ("Left and right lobes. Ki-67 <5%. Depth of invasion: 1.2 cm", (None, None, None, "12")),
        ("Ki-67: 10-20%. Necrosis:", (None, None, None, None)),
        ("Necrosis: 0%\nKi-67 (%): 20\nDepth of invasion (cm): 1", ("absent", None, "20", "10")),
        ("Ki-67 is low, ER 90%. Depth of invasion: 3 mm or more.", (None, None, None, None)),
        ("Ki-67: 15%.\nADDENDUM: Ki-67 is corrected from 15% to 25%.", (None, None, "25", None)),
        ("Ki-67: pending, ER: 90%.", (None, None, None, None)),
    ],
)
def test_a_users_own_fields(text, values):
    assert tuple(map(read(text, fields=OWN).get, OWN)) == values


def test_a_unit_has_any_letter_case():
    assert read("Depth: 2 cm", fields={"d": {"number": "depth", "unit": "CM"}}) == {"d": "2"}


@pytest.mark.parametrize("phrase", ["pT1 ", "no margin ", "Gleason 3+4 ", "Nodes 1/2. "])
def test_what_is_repeated_without_end_is_not_read(phrase):
    assert read(phrase * 2000) == {}


def test_bad_input_is_refused_and_missing_reports_are_passed_over():
    with pytest.raises(rl.RecapError, match=r"fields\.x: give one of"):
        rl.read_fields({}, fields={"x": {}})
    with pytest.raises(rl.RecapError, match="by case_id"):
        rl.read_fields(["pT1"])
    with pytest.raises(rl.RecapError, match="too many characters"):
        rl.read_fields({"a": "x" * 600_000})
    texts = pd.Series(["Carcinoma, pT1.", None, "", "Stage: pN1."], ["a", "b", "c", "a"])
    rows = rl.read_fields(texts, infer=True)
    assert rows[["case_id", "value"]].to_numpy().tolist() == [["a", "T1"], ["a", "N1"]]
    assert rl.read_fields({}, infer=True).columns.equals(rows.columns)


def test_inferred_values_are_marked_and_learned_without_the_statement():
    depth = {"T1": "is confined to the submucosa", "T3": "reaches the fat"}
    levels = np.tile([*depth], 20)
    texts = [
        f"DIAGNOSIS: The carcinoma {depth[level]}." + f" Stage p{level}a." * (i < 30)
        for i, level in enumerate(levels)
    ]
    rows = rl.read_fields(pd.Series(texts), infer=True)
    stated, inferred = (rows[rows["source"] == source] for source in ("stated", "inferred"))
    assert stated["case_id"].tolist() == [*range(30)] and (stated["probability"] == 1).all()
    np.testing.assert_allclose(inferred.groupby("case_id")["probability"].sum(), np.ones(10))
    likeliest = inferred.drop_duplicates("case_id")
    assert likeliest["value"].tolist() == [*levels[30:]] and likeliest["probability"].min() > 0.8


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("Adenocarcinoma. LVI (+). PNI (-).", {LVI: "present", PNI: "absent"}),
        ("Adenocarcinoma, LVI (-), PNI (+).", {LVI: "absent", PNI: "present"}),
        ("Adenocarcinoma, LVI+, PNI-.", {LVI: "present", PNI: "absent"}),
        ("Adenocarcinoma. Lymphovascular invasion: (+)", {LVI: "present"}),
        ("Adenocarcinoma. LVI (+/-).", {}),
        ("Adenocarcinoma with PNI.", {PNI: "present"}),
        ("Carcinoma, pT3 PNI present.", {"t": "T3", PNI: "present"}),
        ("CARCINOMA, PT3, PNI: ABSENT.", {"t": "T3", PNI: "absent"}),
        ("Carcinoma of the cervix. PMI: negative.", {}),
        ("CARCINOMA. PT2 PNI MX.", {"t": "T2", "n": "N1"}),
        ("CARCINOMA. PT2, PNI, PMI.", {"t": "T2", "n": "N1", "m": "M1"}),
        ("Prostatic adenocarcinoma, GS: 7 (4+3).", {"gleason": "4+3", "grade_group": "3"}),
        ("Prostatic adenocarcinoma, GS 8 (4+3).", {}),
        ("Adenocarcinoma. CRM involved (0.5 mm). Distal margin clear.", {"margins": "positive"}),
        ("Adenocarcinoma. CRM: negative.", {"margins": "negative"}),
        ("Adenocarcinoma. EMVI: present. Lymphatic invasion: absent.", {LVI: "present"}),
        ("Adenocarcinoma. EMVI: absent.", {}),
    ],
)
def test_abbreviations_and_signs_are_read_as_what_they_stand_for(text, values):
    assert read(text) == values


@pytest.mark.parametrize(
    "in_node",
    [
        "A 2.5 cm tumor deposit is seen in one lymph node.",
        "Carcinoma, 2.5 cm, is present in one of two lymph nodes.",
        "There is a 25 mm metastatic carcinoma in the sentinel node.",
        "A 25 mm tumour replaces one lymph node.",
        "Lymph node tumor size: 25 mm.",
        "Largest metastasis: size of tumour 25 mm.",
        "Metastatic carcinoma in one lymph node (1/3), tumor size 25 mm.",
    ],
)
def test_a_nodal_deposit_is_not_the_tumours_size(in_node):
    assert read(f"Invasive ductal carcinoma, 12 mm. {in_node}")["size_mm"] == "12"


@pytest.mark.parametrize(
    ("text", "field", "value"),
    [
        ("Carcinoma. Twelve lymph nodes, all negative. One tumour deposit.", "n", None),
        ("Carcinoma. Twelve lymph nodes, all negative. Tumour deposits: absent.", "n", "N0"),
        ("Carcinoma. Twelve lymph nodes, all negative. Number of tumor deposits: 0", "n", "N0"),
        ("Carcinoma. Twelve lymph nodes, all negative. Number of tumor deposits: 2", "n", None),
        ("Carcinoma. Mitoses 3/10 HPF in lymph node metastasis.", "nodes_positive", None),
        ("Carcinoma. Stage IV disease cannot be excluded.", "stage", None),
        ("Carcinoma. pT4 cannot be ruled out.", "t", None),
        ("No residual carcinoma. Previous biopsy showed carcinoma, grade 3.", "grade", None),
        ("No residual carcinoma. Previous biopsy showed carcinoma, 14 mm.", "size_mm", None),
        ("Carcinoma, 12 mm. Hamartoma, 30 mm. Schwannoma, 20 mm.", "size_mm", "12"),
        ("Thymoma, 30 mm.", "size_mm", "30"),
    ],
)
def test_a_doubt_an_earlier_specimen_or_another_lesion_gives_no_value(text, field, value):
    assert read(text).get(field) == value


@pytest.mark.parametrize(
    "opening", ["Colon, sigmoid, resection:", "A. SIGMOID COLECTOMY:\n-", "Findings:", "Result:"]
)
def test_the_history_ends_where_a_diagnosis_without_a_heading_starts(opening):
    history = "Clinical history: A 5 cm mass, grade 3 on biopsy.\n"
    found = read(f"{opening} Adenocarcinoma, grade 2, 3.5 cm. Margins negative.", history)
    assert found == {"grade": "G2", "size_mm": "35", "margins": "negative"}


@pytest.mark.parametrize(
    "text",
    [
        "Colon, resection (2015): Adenocarcinoma, grade 3.",
        "Outside colectomy: Adenocarcinoma, grade 3.",
        "Colon, resection: Adenocarcinoma, grade 3.\nDiagnosis: Liver, with a scar.",
        "Cystectomy for G3 pT2 carcinoma.\nDiagnosis: No residual tumour.",
    ],
)
def test_an_earlier_operation_stays_history(text):
    assert read(text, "Clinical history: Follow-up.\n") == {}


def test_the_stage_is_the_resections_and_not_the_historys():
    history = "Clinical details: Cystectomy for G3 pT2 carcinoma.\nDiagnosis:\n"
    assert read("Urothelial carcinoma, pT4a.", history)["t"] == "T4a"
    assert read("Urothelial carcinoma, ypT1.", history)["t"] == "T1"


@pytest.mark.parametrize(
    "spread",
    [
        "Two foci of tumor within fat, each measuring 2 mm.",
        "Tumor shows extraprostatic extension measuring 2 mm.",
    ],
)
def test_an_extension_is_not_the_tumours_size(spread):
    assert "size_mm" not in read(f"Adenocarcinoma. {spread}")
