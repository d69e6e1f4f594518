# How reports are laid out. Headings match in any letter case and through light OCR damage.

microscopic_headings: [
  microscopic, microscopy, micro, light microscopy, microscopic description, microscopic exam,
  microscopic examination, microscopic findings, microscopic features, microscopic appearance,
  microscopic assessment, microscopic evaluation, microscopic summary, microscopical description,
  microscopical examination, microscopic description and comment, microscopic/diagnostic dictation,
  microscopy report, micro description, histologic description, histological description,
  histologic findings, histological findings, histopathologic description,
  microscopic discussion, microscopic observation, microscopic report, microscopic details,
  microscopic narrative, microscopic analysis, microscopic review, microscopic study,
  microscopic pathology, microscopic text, microscopic description text, microscopic notes,
  microscopic description/comment, microscopic examination and comment, microscopic and comment,
  microscopy description, microscopy findings, microscopy details, microscopy and comment,
  micro exam, micro examination, micro findings, micro report, micro desc, microscopical,
  light microscopic description, light microscopic examination, light microscopic findings,
  histologic appearance, histological appearances, histopathologic findings,
  histopathological description, histopathological findings, histology description,
  histology findings, morphologic description, morphological description]

# Also a report's title or a checklist's field. Each is a microscopic heading only before `prose`.
ambiguous_headings: [
  histology, histopathology, histomorphology, morphology, microscopically, histologically,
  histology report, histopathology report, histologic examination, histological examination,
  histopathologic examination, histopathological examination, histologic features,
  histological features, histopathologic features, histologic assessment, histologic evaluation,
  morphologic findings, morphologic features, microscopic comment, microscopic results]

# Also every microscopic heading with "macro" for "micro".
gross_headings: [
  gross, gross description, gross examination, gross findings, gross pathology, gross exam,
  gross observation, gross appearance, summary of sections, section code, cassette summary,
  block summary, block key]

other_headings: [
  diagnosis, diagnoses, final diagnosis, final diagnoses, final pathologic diagnosis,
  pathologic diagnosis, pathological diagnosis, microscopic diagnosis, histologic diagnosis,
  histopathological diagnosis, histopathology diagnosis, diagnosis details, diagnosis comment,
  diagnosis/diagnoses, final dx, dx, clinical diagnosis, preoperative diagnosis,
  postoperative diagnosis, pre-op diagnosis, post-op diagnosis, frozen section diagnosis,
  frozen section, frozen section report, intraoperative consultation, intraoperative diagnosis,
  intraoperative consult diagnosis, comment, comments, note, notes, remarks, addendum,
  addendum report, addendum comment, addendum diagnosis, amendment, supplementary report,
  impression, interpretation, conclusion, conclusions, summary, evaluation, assessment, opinion,
  clinical history, clinical information, clinical data, clinical details, history, indication,
  specimens received, specimen(s) received, specimen submitted, special stains,
  immunohistochemistry, ancillary studies, final review, formatted path reports,
  diagnosis discrepancy, end of report, signed, signature, pathologist, reported by,
  electronically signed by, electronically signed, diagnostic summary,
  examination result, billing, cpt code, cpt codes, end of section, clinical notes,
  diagnostic opinion, diagnostic impression, diagnostic interpretation, final interpretation,
  microscopic interpretation, final summary, summary and conclusion, conclusion/diagnosis,
  summary/diagnosis, diagnosis/summary, diagnosis and comment, further report, authorised by,
  snomed, snomed codes]

# A field that starts a synoptic checklist, which Table 9 excludes even under a microscopic heading.
checklist_fields: [
  synoptic, synoptic report, sp synoptic report, synoptic table, cancer case summary,
  surgical pathology cancer case summary, histologic type, histological type, histologic grade,
  histological grade, tumor histologic type, histologic tumor type, histologic tumor type/subtype,
  type, tumor type, tumour type, specimen type, type of specimen, procedure, procedure type,
  operative procedure, laterality, specimen laterality, tumor size, tumor site, tumor location,
  primary tumor, pathologic stage, pathologic staging, stage, staging, tnm stage, anatomic site,
  extent of invasion, invasive carcinoma, in situ carcinoma, histological pattern,
  cell distribution, regional lymph nodes, distant metastasis, synoptic summary, structured report,
  minimum dataset, rcpath dataset, dataset, proforma]

# Patterns for a line that starts a checklist, a form or a list of diagnoses by specimen.
checklist_lines:
  - ^(?:(?!see )\S+ ){0,4}(?:synoptic|checklist|case summary|summary of path)
  - antibody.antigen|cell distribution|number of (?:positive )?lymph nodes|\byes \d\W? ?no\b
  - ^[^:]{2,40},[^:]{0,60}(?:ectomy|excision|biopsy|resection|dissection)\W{0,3}[:]

# Patterns for prose, which ends a checklist.
narrative:
  - ^[^:]{0,80}\b(?:shows?|reveals?|demonstrates?|discloses?)\b[^:]*$

# Patterns for a sentence about tissue, as against a field's value, which names a diagnosis.
prose:
  - \b(?:shows?|reveals?|demonstrates?|discloses?|confirms?|consists?|comprises?)\b
  - \b(?:there (?:is|are)|composed of|(?:is|are) (?:seen|arranged|lined|infiltrated|replaced))\b
  - ^(?:the|this|these)\b.*\b(?:is|are|ha(?:s|ve)|forms?|grows?|contains?)\b|^sections?\b
  - ^(?!.*oma\b).*\b(?:cells|nuclei|cytoplasm)\b

# Patterns for prose that is not about these slides' appearance.
not_prose:
  - \b(?:previous|prior|submitted|received|cassettes?|formalin)\b|[:]

# Patterns for sentences that describe nothing: sign-off formulas, disclaimers and page furniture.
boilerplate:
  - (?:ex\w+nation|evaluation|\bexam)\b.{0,30}(?:perf|conducted|substantiat|confirm|support)
  - ^\W*(?:\w\W+){0,2}(?:performed|not entered|done|none|pending|not applicable|completed?)\W*$
  - slides?\b.{0,40}(?:reviewed|examined|labell?ed)|(?:reviewed|examined) are\b
  - (?:sections|specimens?) (?:have been|has been|were|was) (?:\w+ )?(?:examined|reviewed|evaluated)
  - (?:final|pathologic|above|cited|frozen section|see|the) diagnos[ie]s
  - ^(?:please )?see\b|^refer to|\bsee (?:the )?(?:above|below|synoptic)\W*$
  - omitted|dispensable|(?:following|this) template|template (?:below|summari[sz]es)
  - analyte|\breagents?\b|\bFDA\b|food and drug|\bCLIA\b|performance characteristics
  - controls?\b.{0,40}(?:evaluated|appropriate|performed|reviewed)|appropriate.{0,50}controls?
  - confidential|unauthori[sz]ed|accreditation|clinical laboratory|investigational
  - pathologist|electronically|signed (?:out|by)|\bM\.?D\b|\bDr\b|\bresident\b|dictat
  - discrepancy|\bHIPAA|disqualified|reviewer|prior malignancy|synchronous primary
  - pathology report|medical record|patient (?:name|ident)|accession|\bMRN\b|\bDOB\b|\bacct\b
  - \b(?:date|time|user|gender|name|printed|sex|room|fax|phone|physician) ?[:#]|redacted
  - clinical p\w+ses|these (?:tests|antibodies)|cleared or|upon request|utilizing formalin|complexity
  - surgical panel|this case material|consultation|\breprint|\bcontinued\W*$|intraoperative eval|karyotype|metaphases
  - \bhospital\b|department of|medical cent|\buniversity\b|\bclinic\b|\binstitute\b|laboratories
  - streaming|storiform.{0,20}necrosis|indian file.{0,20}psammoma|squamoid cell|lipoblast inflam|procuremen

# A microscopic section has content only if some sentence matches one of these, or `morphology`.
histology:
  - \bcells?\b|tumou?r|lesion|neoplas|oma\b|malignan|benign|metasta|tissue|\bnodes?\b|\bmass\b
  - \b(?:show|reveal|demonstrat|compos|consist|contain|arrang|grow|infiltrat|inva|form|line)\w*\b
  - epitheli|fibros|inflamm|parenchyma|hyperplas|dysplas|\b(?:seen|present|noted|identified)\b

# Patterns for what is seen under the microscope.
morphology:
  - nucle(?:i|us|ar|ol)|cytoplas|chromatin|chromatic|pleomorph|atypia|anaplas|mito(?:s|tic)
  - eosinophil|basophil|amphophil|oncocyt|vacuol|\bhalos?\b|signet|spindle|giant cell|rhabdoid
  - sarcomatoid|basaloid|columnar|cuboidal|polygonal|epithelioid|(?:cell|plasma) membranes
  - \b(?:nests?|nested|sheets|cords|strands|islands|whorls?|whorled|fascicles?|rosettes?)\b
  - \bglands\b|gland.?form|glandular (?:struct|form|spac|diff|pattern)|acin(?:i|ar)|tubul[aeo]
  - trabecul|cribriform|comedo|lepidic|papillae|alveolar (?:pattern|arch)|single.?file|palisad
  - architectur|\bpatterns?\b|\bsolid (?:type|growth|and|subtype)|differentiat|\bgrade\b|\bNHG
  - keratini[sz]|keratin pearl|intercellular bridg|mucin|psammoma|foamy|hyalini[sz]|myxoid
  - necros[ie]s|necrotic|desmoplas|\bstromal?\b|lymphocytic|inflammatory (?:infiltr|cell|react)

# Patterns for the naked-eye description, and for a checklist's scoring key.
not_morphology:
  - cassette|formalin|\breceived\b|\bsubmitted\b|\binked\b|\bgross(?:ly)?\b|sectioning|cut surface
  - \b(?:tan|yellow|gray|grey|white|brown|rubbery|firm|friable)\b|\bweigh|\bblocks? \w?\d
  - allred|\bHER.?2|\breceptor|staining|immuno|\bFISH\b|antibod|\bprobe|\bki.?67|interphase
  - \bst[ae]ging\b|signal to nucleus|same nucleus
