"""Who and when: people's names, record numbers and dates in a report's text."""

import re
from collections.abc import Iterable

from recap_lib.reports.codes import IDENTIFIERS
from recap_lib.reports.vocabulary import any_of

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
_RECORD = re.compile(
    r"(?i)\b(?:MRN|MR#|NHS|SSN|(?:medical )?record|chart|(?:patient|hosp\w*|unit) (?:id|no|number))"
    r"(?: ?(?:number|no\b\.?|#))?[ :#]*[A-Z]{0,3}-?\d(?:[\w/-]| (?=\d{3}))*"
)
MIN_ID_LENGTH = 5  # characters. A patient's id of fewer could be a marker, as P63 is
_NUMBERS = re.compile(
    r"\b[A-Z]{0,3}-?\d{5,}[A-Z]?\b|\(?\b\d{3}[-) .]+\d{2,3}[-.]\d{4}\b|(?<!\S)\S{1,60}@\w[\w.-]+"
)

# In TCGA a name is blanked, so the report's next word stands where the name would.
_NO_NAME = (
    r"(?!(?i:gross(?:ly)?\b|macro|micro|final|diagnos|specimen|patholog|clinical|frozen|intra|tumou?r|lymph"
    r"|inva|infiltr|metasta|margin|negative|positive|benign|necros|histolog|\w{3,30}omas?\b"
    r"|(?:the|there|this|no|not|nodes?|grade|stage|size|left|right|free|present|absent"
    r"|dr|(?:fe)?male|surgical|time|name|primary|information"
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
_TITLE = r"(?:Mrs?|MRS|MR(?=\.)|Ms|Miss|MISS)"
_NOT_OF_A_THING = "".join(
    rf"(?<!{thing} )"
    for thing in ("specimen", "stain", "test", "procedure", "tissue", "site", "marker")
)
_PATIENT_FIELD = rf"(?i:{_NOT_OF_A_THING}(?:patient(?:'s)? |sur|fore)?name|patient) ?: ?"
# The people and hospitals that a title, a degree or a label identifies.
PROPER_NAMES = re.compile(
    rf"\b(?=[A-ZÀ-Þ]|\w+(?: out| name)?(?: ?:| by| with| to))"
    rf"(?:(?:Drs?|DR|Prof|Professor|Doctor|{_TITLE})\b\.?(?: {_NAME})?(?:,? {_DEGREE})?"
    rf"|{_NAME},? {_DEGREE}"
    rf"|(?:{_PATIENT_FIELD}|(?i:(?:patholog|cytolog)ist|surgeon|physician|resident): ?)"
    rf"{_NAME}(?!:)"
    r"|(?i:(?:signed(?: out)?|reviewed|reported|dictated|verified|authori[sz]ed|seen) by):? "
    rf"{_NAME}"
    rf"|(?i:(?:discussed|reviewed) with|(?:called|phoned|communicated|shown) to) {_NAME}"
    rf"|(?:(?:St|ST)\.? )?(?:{_WORD} ){{0,4}}(?=[A-Z])(?i:{_PLACE})\b"
    rf"(?: (?:of|OF)(?: {_WORD}){{1,2}})?)"
)


_PATIENT = re.compile(
    rf"\b(?:{_PATIENT_FIELD}|(?i:pt): ?|{_TITLE}\.? "
    rf"|(?i:patient) (?=[A-Z][a-z]+,? [A-Z][a-z]))({_NAME})(?!:)"
)


def without_false_stops(text: str) -> str:
    """So that no sentence ends between a title, an initial or "no." and what that introduces."""
    titles = r"\b(Drs?|DR|Prof|Mrs?|Ms|St|(?i:(?:record|chart|patient|hosp\w*|unit|NHS) no))"
    text = re.sub(r"\bMRS?\.(?= [A-Z])", "Mr.", text)
    return re.sub(rf"{titles}\.(?:(?: [A-Z]\.)+(?= ))?", r"\1", text)


def without_numbers(text: str) -> str:
    for unwanted in (_RECORD, IDENTIFIERS, _DATES, _NUMBERS):
        text = unwanted.sub(" ", text)
    return text


def own_names(report: str, known: Iterable[str] = ()) -> re.Pattern[str]:
    """Finds the patient wherever they are named: as the report introduces them, or by the `known`
    names and numbers. A name counts only with a capital, since Brown is also a colour."""
    introduced = [match[1] for match in _PATIENT.finditer(report)]
    numbers = [name for name in known if re.search(r"\d", name)]
    names = [name for name in (*introduced, *known) if name not in numbers]
    words = {word for name in names for word in re.findall(r"[^\W\d_]{2,}", name)}
    forms = {form for word in words for form in (word.upper(), word.capitalize(), word)}
    forms = {form for form in forms if form[0].isupper()}
    forms |= {number for number in numbers if len(number) >= MIN_ID_LENGTH}
    return re.compile(rf"(?<!\w)(?:{any_of(forms)})(?:['\u2019]s)?(?!\w)")
