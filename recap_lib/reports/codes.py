"""Identifiers, diagnosis codes and staging, with the errors that OCR makes in them."""

import re

_T = r"T ?(?:[0-4Xx]|is|[lI]\b|[lI](?=[abcN]))[abcd]?(?:mic?)?"
_N = r"N ?[0-3OXxlI][abc]?(?:mic?)?"
_M = r"M ?[01OXxlI][abc]?"

_BARCODES = [
    r"(?i:T ?[CG] ?[CG] ?A(?:[-_.][A-Z0-9]+){1,7}|\bTCGA\b)"
    r"(?i:(?:[\W_]{1,3}[A-Z0-9]{2}[\W_]{1,3}(?=\w{0,3}\d|A[A-Z]{3}\b)[A-Z0-9]{4}\b)?"
    r"(?:\W{1,3}\d\d[A-Z]\b(?:\W{1,3}PR\b)?)?)",
    r"\b\w{2}-\w{4}-\w{3}-PR\b",  # its TCGA was misread
]
_UUIDS = [
    r"(?i:\bUU[IL1]D\b:?)",
    r"\b(?=[\w-]{0,40}\d)\w{6,9} ?(?:- ?\w{3,5} ?){3}- ?\w{8,14}\b",
    r"\b(?=\w*\d)[0-9A-Fa-f]{8,}(?:-\w+)*\b",
]
_DIAGNOSIS_CODES = [
    r"(?i:\b[I1l]CD(?:\W{0,3}(?:[O0]|10|9)\b)?(?:\W{0,3}3\b)?)",
    r"(?<!\d)(?:\bM ?-?)?[89][\dOl]{3} ?/ ?\d{1,2}(?!\d)",  # ICD-O morphology
    r"\b[89]\d{3}1?3\b",  # the same with its slash lost, or read as 1
    r"(?i:\bC ?\d\d[.,] ?\d\b)|\bC(?:34|50|64)\d?\b",  # ICD-O topography
    r"\bM ?-? ?[89]\d{3,4}\b|\b[TM]-?\d{5}\b",  # SNOMED
]
_STAGING = [
    rf"\b(?:[yr]?[pcP] ?)?{_T}(?:[ ,;]*[pP]?{_N})?(?:[ ,;]*[pcP]?{_M})?\b",
    rf"\b[yr]?p(?i: ?(?:{_T}|{_N}|{_M}))\b(?<!pml)|\bp(?:TNM|T|N|M)\b",
    r"\b(?:N[0-3Xx][abc]?|M[01Xx]|t[1-4][abc]?)\b",
    r"(?i:\b(?:(?:patholog\w+|clinical|AJCC|TNM|p) ){0,9}stage:? ?(?:[IVl]{1,3}|[0-4])[ABC]?\d?\b)",
    r"(?i:\b(?:(?:patholog\w+|clinical|AJCC|TNM) ){1,9}stag(?:e|ing)\b:?)",
    r"\bAJCC\b|\bTNM\b|\bFIGO\b(?: [IV]{1,3}[ABC]?\d?\b)?|(?i:\bdukes'? [A-D]\d?\b)",
]
_ADMINISTRATIVE = [
    r"\b[A-Z]{1,3}-?\d{2}-\d{3,}\b",  # accession numbers
    r"\b\d{1,2}/\d{1,2}/\d{2,4}\b",  # dates
]

CODES = re.compile("|".join(_BARCODES + _UUIDS + _DIAGNOSIS_CODES + _STAGING + _ADMINISTRATIVE))
# Without staging, and without the dates, of which whole.py knows more forms.
IDENTIFIERS = re.compile("|".join([*_BARCODES, *_UUIDS, *_DIAGNOSIS_CODES, _ADMINISTRATIVE[0]]))
