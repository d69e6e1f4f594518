"""The report as it stood at surgery, without who, where and when."""

import re
from collections.abc import Callable, Iterable

from recap_lib.reports.identifiers import (
    PROPER_NAMES,
    own_names,
    without_false_stops,
    without_numbers,
)
from recap_lib.reports.later import ADDENDUM, AMENDED, SUPPLEMENT, later_parts, without_later_parts
from recap_lib.reports.sentences import clean

BETWEEN_REPORTS = "\n\nEND OF REPORT\n\n"  # as a patient's reports are joined
MAX_SENTENCE_LENGTH = 300  # characters; a longer one is split at every full stop and line end

_LATER_COURSE = re.compile(
    r"(?i)\b(?:died|deceased|decedent|expired|passed away|succumbed|alive|hospice"
    r"|surviv(?:al|e[ds]|ors?)|(?-i:DOD|NED)"
    r"|(?<!cell )(?<!cellular )death|dead(?! (?:\w+ )?(?:cells?|\w+cytes|tissue|bone|space))"
    r"|autops\w+|necropsy|post.?mortem|vital status|recurrences?|recurred|relaps\w+|remission"
    r"|(?:disease|progression).free (?:at|for|since|after|interval)|no evidence of disease"
    r"|(?:disease|has|later|since) progressed|disease progression|progressi\w+ (?:of )?disease"
    r"|follow.{0,2}up(?!\.? (?:re.?)?(?:resect|excis|material|specimen|sample))"
    r"|(?:days?|weeks?|months?|years?) (?:later|post.?op\w*"
    r"|(?:after|following) (?:the )?(?:surgery|operation|resection|\w+ectomy))"
    r"|(?:later|subsequently|since|has|now) (?:developed|presents)"
    r"|developed (?:\w+ ){0,3}(?:metasta\w+|recurrent)"
    r"|(?:received|started|completed|underwent) adjuvant"
    r"|(?:report|diagnosis|case) (?:is|was|has been)\.? (?:being )?(?:am+ended|revised|corrected)"
    r")\b"
)
# Pointers to addenda, TCGA's review stamp, signatures, disclaimers and a page's header.
_PAPERWORK = re.compile(
    rf"(?i)\b(?:{ADDENDUM}|{SUPPLEMENT}|{AMENDED}|am+ended|revised)\b"
    r"|discrepan|d\w+l.synchron|prior mal|\(circle|qualified|end of report|^criteria\W*(?:yes|no|$)"
    r"|official use|privacy act|\bet al\b|\battest|signature|\bsigned\b|https?:"
    r"|electronically|dictated|transcribed|pathologist|\bresident\b|reviewer|confidential"
    r"|analyte|\bFDA\b|food and drug|\bCLIA\b|performance characteristics|investigational"
    r"|high.complexity|clearance or|clinical purposes|department of|\bMRN\b|\bDOB\b|\bacct\b"
    r"|\b(?:date|time|user|printed|room|fax|phone|address|physician) ?[:#]"
)
_POINTER = re.compile(
    rf"(?i)\(?\b(?:see )?(?:{ADDENDUM}|{SUPPLEMENT}|am+ended)\b\)?"
    r"|(?:for official use only\W+)?personal data\W+privacy act of|\bredacted\b"
)
# A sentence with one of these is never paperwork, since OCR runs a page's header into the text.
_FINDING = re.compile(
    r"(?i)[a-z]{3}omas?\b|\d ?[cem]m\b|\bnodes?\b|\bmargin|\bgrade\b|differentiated|necros"
    r"|\binva[sd]|metasta|\bstage\b|ectomy|tumou?r (?!site d)|malignan(?!cy h)"
    r"|(?-i:(?<![A-Za-z])(?:[yr]?[pP] ?)?(?:T ?[0-4l]|N[0-3OXx]|M[01OXx]))"
)

_SENTENCE_END = re.compile(r"(?<=[.!?]) (?![a-z(])|\n(?![a-z(])")
_ANY_END = re.compile(r"(?<=[.!?]) |\n")


def report_at_surgery(
    report: str, select: Callable[[str], str] = str, names: Iterable[str] = ()
) -> str:
    """What `select` takes of it, but for addenda, the later course, paperwork, dates, identifiers
    and names. `names` are the patient's own, as far as they are known."""
    parts = first_signed(report).split(BETWEEN_REPORTS)
    patient = own_names(clean(report), names)
    selected = dict.fromkeys(select(without_false_stops(part)) for part in parts)
    text = re.sub(" +", " ", without_numbers("\n".join(selected)))
    kept = (
        _POINTER.sub(" ", patient.sub(" ", PROPER_NAMES.sub(" ", sentence)))
        for sentence in _sentences(text)
        if not _LATER_COURSE.search(sentence) and not _is_paperwork(sentence)
    )
    ended = (re.sub(r"(?<=[\w)])$", ".", s.strip()) for s in kept if re.search(r"[^\W_]|\+", s))
    return re.sub(r" (?=[.,;](?!\w))", "", " ".join(" ".join(ended).split()))


def first_signed(report: str) -> str:
    """Without its addenda."""
    parts = (without_later_parts(clean(part)) for part in report.split(BETWEEN_REPORTS))
    return BETWEEN_REPORTS.join(parts)


def has_later_part(report: str) -> bool:
    return any(later_parts(clean(part)) for part in report.split(BETWEEN_REPORTS))


def _sentences(text: str) -> list[str]:
    """Unlike `sentences`, this keeps a bare "3/12" or "T2", and a list's numbers."""
    pieces = _SENTENCE_END.split(re.sub(r"(?<= [A-Z])\. (?=[A-Z][a-z]+,? (?:M\.?D|Ph))", " ", text))
    return [
        " ".join(sentence.split())
        for piece in pieces
        for sentence in (_ANY_END.split(piece) if len(piece) > MAX_SENTENCE_LENGTH else [piece])
    ]


def _is_paperwork(sentence: str) -> bool:
    return not _FINDING.search(sentence) and bool(_PAPERWORK.search(sentence))
