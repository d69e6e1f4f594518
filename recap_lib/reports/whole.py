"""`prompt.source: whole`: the report as it stood at surgery, without who, where and when."""

import re

from recap_lib.reports.codes import IDENTIFIERS
from recap_lib.reports.later import ADDENDUM, AMENDED, SUPPLEMENT, later_parts, without_later_parts
from recap_lib.reports.sentences import clean

VERSION = 1  # of this file and later.py
BETWEEN_REPORTS = "\n\nEND OF REPORT\n\n"  # as a patient's reports are joined
LONGEST_SENTENCE = 300  # characters; a longer one is split at every full stop and line end

_LATER_COURSE = re.compile(
    r"(?i)\b(?:died|deceased|decedent|expired|passed away|succumbed|alive|surviv\w+|hospice"
    r"|(?<!cell )(?<!cellular )death|dead(?! (?:\w+ )?(?:cells?|tissue|bone|space))|(?-i:DOD|NED)"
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

_MONTH = (
    r"(?:Jan(?:uary)?|Feb(?:ruary)?|Mar(?:ch)?|Apr(?:il)?|May|June?|July?|Aug(?:ust)?"
    r"|Sep(?:t|tember)?|Oct(?:ober)?|Nov(?:ember)?|Dec(?:ember)?)"
)
_DAY, _YEAR = r"[0-3]?\d(?:st|nd|rd|th)?", r"(?:19[4-9]\d|20[0-4]\d)"
_NO_UNIT = r"(?![.,]?\d| ?(?:x ?\d|-? ?(?:[cm]m|g|gms?|grams?|ml|cc|cells)\b))"
_DATES = re.compile(
    rf"(?i)(?<![\d.])\b(?=\d|{_MONTH})(?:{_YEAR}([-/.])\d\d?\1\d\d?(?:T[\d:]+)?"
    rf"|(?<!level )(?<!levels )(?<!stations ){_DAY}([-/.]){_DAY}\2(?:{_YEAR}|\d\d)"
    rf"|(?:{_DAY}(?: of |[ -])?)?{_MONTH}\.?[ ,-]*(?:{_DAY},? )?{_YEAR}"
    rf"|{_DAY}-{_MONTH}-\d\d|(?!may|dec ){_MONTH} {_DAY}|{_DAY} (?!may){_MONTH}"
    rf"|(?:[01]?\d/)?{_YEAR}|[0-2]?\d:[0-5]\d(?::\d\d)? ?(?:[ap]m|hrs))\b{_NO_UNIT}"
)
_NUMBERS = re.compile(
    r"\b[A-Z]{0,3}-?\d{5,}\b|\(?\b\d{3}[-) .]+\d{2,3}[-.]\d{4}\b|(?<!\S)\S{1,60}@\w[\w.-]+"
)

# In TCGA a name is blanked, so the report's next word stands where the name would.
_NO_NAME = (
    r"(?!(?i:gross|macro|micro|final|diagnos|specimen|patholog|clinical|frozen|intra|tumou?r|lymph"
    r"|inva|infiltr|metasta|margin|negative|positive|benign|necros|histolog|\w{3,30}omas?\b"
    r"|(?:the|there|this|no|not|nodes?|grade|stage|size|left|right|free|present|absent"
    r"|identified|lung|kidney|breast|part|sex|age|and|at|on|by|to|in|of|with)\b))"
)
_WORD = rf"{_NO_NAME}[A-ZÀ-Þ][^\W\d_]{{0,20}}(?:['\u2019-][^\W\d_]{{1,20}})?\b"
_NAME = (
    rf"(?:[A-Z]\. ?){{0,2}}(?:(?:van|von|de[rn]?) ){{0,2}}{_WORD}"
    rf"(?:,? (?:[A-Z]\. ?)?{_WORD}){{0,2}}"
)
_DEGREE = r"(?:M\.? ?D|Ph\.? ?D|D\.O|MBBS|FRCPath|FRCPA)\b\.?"
_PLACE = (
    r"(?:Hospitals?|Clinic|Institute|University|Infirmary|(?:Medical|Cancer|Health) Cent(?:er|re))"
)
_NAMES = re.compile(
    rf"\b(?=[A-ZÀ-Þ]|\w+(?: out| name)?(?::| by))"
    rf"(?:(?:Drs?|DR|Prof|Professor|Doctor|Mrs?|Ms)\b\.?(?: {_NAME})?(?:,? {_DEGREE})?"
    rf"|{_NAME},? {_DEGREE}"
    r"|(?i:(?:patient(?:'s)? )?name|patient|(?:patholog|cytolog)ist|surgeon|physician|resident): ?"
    rf"{_NAME}(?!:)"
    rf"|(?i:(?:signed(?: out)?|reviewed|reported|dictated|verified|authori[sz]ed) by):? {_NAME}"
    rf"|(?:(?:St|ST)\.? )?(?:{_WORD} ){{0,4}}(?=[A-Z])(?i:{_PLACE})\b"
    rf"(?: (?:of|OF)(?: {_WORD}){{1,2}})?)"
)

_SENTENCE_END = re.compile(r"(?<=[.!?]) (?![a-z(])|\n(?![a-z(])")
_ANY_END = re.compile(r"(?<=[.!?]) |\n")


def report_at_surgery(report: str) -> str:
    """All of it, but for addenda, the later course, paperwork, dates, identifiers and names."""
    text = "\n".join(without_later_parts(clean(part)) for part in report.split(BETWEEN_REPORTS))
    for unwanted in (IDENTIFIERS, _DATES, _NUMBERS):
        text = unwanted.sub(" ", text)
    text = re.sub(r"\b(Drs?|DR|Prof|Mrs?|Ms|St)\.(?:(?: [A-Z]\.)+(?= ))?", r"\1", text)
    text = re.sub(" +", " ", text)  # no title or initial now ends a sentence
    kept = (
        _POINTER.sub(" ", _NAMES.sub(" ", sentence))
        for sentence in _sentences(text)
        if not _LATER_COURSE.search(sentence) and not _is_paperwork(sentence)
    )
    ended = (re.sub(r"(?<=[\w)])$", ".", s.strip()) for s in kept if re.search(r"[^\W_]|\+", s))
    return re.sub(r" (?=[.,;](?!\d))", "", " ".join(" ".join(ended).split()))


def has_later_part(report: str) -> bool:
    return any(later_parts(clean(part)) for part in report.split(BETWEEN_REPORTS))


def _sentences(text: str) -> list[str]:
    """Unlike `sentences`, this keeps a bare "3/12" or "T2", and a list's numbers."""
    pieces = _SENTENCE_END.split(re.sub(r"(?<= [A-Z])\. (?=[A-Z][a-z]+,? (?:M\.?D|Ph))", " ", text))
    return [
        " ".join(sentence.split())
        for piece in pieces
        for sentence in (_ANY_END.split(piece) if len(piece) > LONGEST_SENTENCE else [piece])
    ]


def _is_paperwork(sentence: str) -> bool:
    return not _FINDING.search(sentence) and bool(_PAPERWORK.search(sentence))
