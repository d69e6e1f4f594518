# How a diagnosis is stated, in any organ. All are patterns for lower-case text.

# Which part of a report a heading starts; the first that fits. Any other heading starts a comment.
history_parts: ['clinical|histor|indicat|(?:pre|post)\W*op|specimens?\W*(?:s\W*)?(?:rec|sub)']
frozen_parts: ['frozen|intra\W*op']
addendum_parts: ['addend|amend|supplement|discrepan|revised|corrected|integrated']
diagnosis_parts: ['^(?!.*comment).*(?:diagnos|dx|impression|interpretation|conclusion|opinion|result)']

# Headings that only the reader needs, since they never end a description.
late_headings:
  - '(?:revised|amended|corrected|integrated|addendum|supplement\w+)(?: final)?(?: diagnosis| report)?(?: ?\W?\d)?(?: \([^()]{1,30}\))? ?(?::|\.$)'
final_headings:
  - '(?<!op )(?<!operative )(?<!clinical )(?<!section )(?<!frozen )\b(?:final (?:\w+ )?diagnos[ie]s|\w?iagnos[ie]s(?: based on[^:]{1,50})? ?:|histolog\w+ (?:tumor )?type)'
# Where no heading names the diagnosis, it starts with a resection's name or a finding, and a colon.
after_history:
  - '(?![^:]*(?:(?:19|20)\d\d|previous|prior|outside|\bpost\b|s/p))[^:]{0,60}(?:ectomy|resection|excision)[^:]{0,20}:(?! received)'
  - '(?:patholog\w+ )?(?:findings|results?) ?:|pathology(?: report)? ?:|[\w-]+ invasion ?:'

# Words that say the same.
invasive_words: [invasive, infiltrating, infiltrative, infiltrant, invasivum, infiltrans, invasiv]
# Spelt right before any pattern is tried, and told apart where OCR ran them together.
reading_words: [
  carcinoma, adenocarcinoma, features, differentiation, history, negative, metaplasia, hyperplasia,
  identified, situ, type, cell, cells, with, without, and, of, in, no, non, not, for, the, grade,
  variant, differentiated]

tumour_nouns:
  - '(?!(?:stroma|stoma|aroma|coma|ha?ematoma|seroma|granuloma|atheroma|glaucoma|oklahoma|diploma|psammoma)s?\b)[a-z]{3,}oma(?:s|ta)?'
  - 'cancer|ca|tumou?rs?|neoplasms?|leuka?emia|malignancy'

# Before a phrase, up to where it starts.
negated_before:
  - '\bnon\W{0,2}$'
  - '\b(?:no|not|nor|neither|without|neg(?:ative)? for|free of|free from|absence of|lacks?|lacking|rather than|as opposed to|instead of|against|excludes?|excluding|short of|insufficient for|kein\w*|ohne|pas d\w?|absence d\w?|sans|sin|ruled out|rules out|unlike|other than)\b(?:[ /-]+(?!but\b|with\b|favou?r|consistent|and\b)\w+){0,6}[ /("''-]*$'
  - '\b(?:no|negative for|free of)\b(?: \w+){1,5}(?:,(?: \w+){1,3})*,? n?or(?: \w+){0,2} $'
  - '\b(?:not|nor) (?:\w+ly )?(?:consistent|compatible|in keeping) with(?:[ -]\w+){0,5} $'
# A denial that reaches as far as its clause does.
denials:
  - '\b(?:no|not|without|nor)(?:[ ,/-]+\w+){0,5}? (?:evidence|signs?|features?|findings?|indication|foc(?:i|us)|support|criteria)\b'
  - '\b(?:(?:do|does|did) not|(?:fail\w*|unable) to|cannot|could not) (?:\w+ly )?(?:show|reveal|demonstrate|identify|contain|disclose|find|see|detect|meet|support|confirm)'
  - '\b(?:(?:none|neither) of|nothing|nowhere)\b'
  - '(?:^|[:;] ?|\bthere (?:is|are|was|were) |\b(?:show|reveal|contain)(?:s|ed)? )no(?= )(?!(?:[ /-]\w+){0,3} (?:invasion|involvement|extension|necrosis))'
  - '\b(?:negative for|free of)(?!.*\b(?:consistent|compatible|keeping|support|confirm|indicat|typical|characteristic|diagnos))'
clause_ends:
  - '[;:]|\.(?!\d)|\s-|-\s|\b(?:but|however|although|though|whereas|while|which|except|apart|aside|besides|beyond|only|positive|favou?r\w*|(?:than|from|to|by|near|in|within) the(?=(?:[ -](?!of|for|contain|show|reveal)\w+){0,6} $)|(?:in|of) this(?!.* of )|in (?:an?|the (?:\w+ )?(?:setting|background)))\b'
  - '(?<!consistent )(?<!compatible )(?<!keeping )\bwith\b(?! (?:\w+ )?(?:immuno|stain|levels))|\band (?:an?|the|there|is|are|shows?)\b|\b(?:identified|seen|present|noted) (?!to|that|in|on|of|for|with)'
  - ',(?! (?:in|on|after|even|despite|either|including|of|for)\b|(?:(?:[ /-]\w+){1,5},)*(?:[ /-]\w+){0,5} (?:n?or|and) (?:\w+[ -]){0,4}$)'
negated_list_before: ['\b(?:no (?:\w+ )?(?:evidence|signs?) of|negative for)(?:(?:[ -]\w+){1,5},)+(?:[ -]\w+){0,2} $']
negated_list_after: ['^(?: \w+){0,3}(?:,(?: \w+){1,3})*,? (?:n?or|and) ']
not_negations: ['\bno (?:special|specific) type|\bnot otherwise specified|\bnot only|\bno\.? ?\d']
uncertain_before:
  - '(?:\brule\W?out|\br/o|\bversus|\bvs\b\.?|\bpossibl[ey]|\bpossibility|\bsuspici\w+|\bsuspect\w*|\bsuggest\w*|\bquery|\bquestion\w*|\bexclude|\bmay\b|\bmight|\bcould|\beither|\bwhether|\bmimic\w*|\bresembl\w+|\breminiscent|\bconcern\w*|\bevaluate for|\brisk (?:of|for)|\bprecursor (?:of|to)|\bprobability of|\bpatients with|% of|\bif\b)(?:[ /,:("''-]+(?!but\b|favou?r|consistent|confirm)\w+){0,5}[ /:("''-]*$'
  - '(?:\bdifferential|\bddx|\bdistinguish|\bdistinction|\bconsiderations?)(?:(?!favou?r|\bbut\b|however)[^;])*$'
  - '\? ?$|\w{3}oma,? or (?:an? )?(?:\w+ )?$'
earlier_before:
  - '(?:\b(?:mother|father|sister|brother) (?:had|has|with)|\bhistory|\bhx|\bh/o|\bknown|\bstatus post|\bs/p|\bprevious(?:ly)?|\bprior|\boriginal(?:ly)?|\binitial(?:ly)?|\bformerly|(?:therapy|treat\w+|surgery) for|\bre\W?excision (?:of|for)|\bfrozen(?: section)?|\b(?:changed|revised|amended|corrected) from)(?:(?:[ /("'']+|-)(?!to\b|but\b|now\b|site\b|is (?:revised|changed|amended))\w+){0,6}[ /("''-]*$'
  - '(?:^|[.(] ?)(?:\w+ ){0,3}(?:history|hx|previous|prior|original|initial|frozen)(?: \w+){0,3} ?:[^:]{0,50}$'
feature_before:
  - '\b(?:with|showing|and) (?:\w+ ){0,2}(?:focal|focally|areas?|foci|features|component) (?:of )?(?:\w+ )?$'
  - '\bfocal(?:ly)? $'
other_lesion_before: ['\b(?!no-)[a-z]{3,}o-$|\b(?:adeno|regression)\W{1,2}$']
secondary_before: ['\b(?:metasta\w+|incidental\w*)(?:\W+\w+){0,4}\W+$']
in_situ_before: ['\b(?:in\W{0,2}situ|non\W{0,2}invasive|intra(?:\W?(?:ductal|epithelial|tubular))?)\W{1,3}(?:type\W+)?$']
also_invasive: ['(?<!non)(?<!non\W)(?<!\bno )\binvasive\W+(?:\w+\W+){0,3}(?:and|&)\W+in\W{0,2}situ\W+$|in\W{0,2}situ\W+(?:and|&)\W+invasive']
component_before: ['(?:composed of|consisting of|comprising|\(.*\d ?%\W*$)']
unticked_before: ['(?:\[ ?\]|\( ?\)|[☐□○]|(?<![x_])__+)[^\[\]☐☒☑_]{0,60}$']
ticked_before: ['(?:\[ ?[x✓✔] ?\]|\( ?[x✓✔] ?\)|[☒☑✓✔■●]|_+ ?x ?_+)[^\[\]☐□_]{0,60}$']

# After a phrase, from where it ends.
negated_after:
  - '^:? ?(?:\(-\)|-ve|neg)(?= ?[.;,]|$)'
  - '^(?:(?: (?!type|with)\w+){0,2} (?:\w*oma|tumor|component|features|differentiation))?(?: in\W?situ)?(?: \(\w+\))?(?: ?[:=-] ?| (?:is|are|was|were|has been) | )(?:not (?:identified|seen|present|found|appreciated|noted|evident|observed|detected|confirmed|supported|favou?red)|absent|none\b|0 ?%|no ?[.;,]|negative ?[.;]|excluded|ruled out|unlikely|less likely)'
uncertain_after:
  - '^(?:[ /-]\w+){0,4},? (?:versus|vs\b|or (?:\w+ ){0,3}\w{3,}oma\b|(?:cannot|can not|could not|should|must|to) be (?:\w+ )?(?:excluded|ruled out|considered)|(?:is|was) (?:not excluded|not ruled out|considered|possible|suspected))'
  - '^ ?/ ?(?:absent|negative|not)\b|^(?: \w+){0,3} ?\?|^ (?:\w+ )?(?:is|are) defined|^ ?(?:-|to|or) ?(?:\d|i+v?)\b(?![.,]\d| ?[cm]m)'
earlier_after: ['^ (?:site|scar)\b|^(?: \w+){0,4} (?:is|was|has been|should be) (?:\w+ )?(?:revised|changed|amended|corrected|reclassified|withdrawn)']
feature_after:
  - '^(?:\W{1,2}(?:and|or|cell))?(?:[ /()-]{1,3}(?!\w*carcinoma|(?:sub)?type|with\b|variant|grade)[a-z]+){0,2}?[ .)-]{1,3}(?:features?|differentiation|architectur\w+|patterns?|growth|areas?|foci|components?|morphology|appearance|configuration|structures?|formations?|changes?|like)\b'
in_situ_after: ['^(?:\W{1,2}(?:cell|(?:adeno)?carcinoma|ca|neoplasia|type))*\W{1,3}(?:in\W{0,2}situ|intra\W?epithelial|non\W{0,2}invasive)']
other_lesion_after:
  - '^(?: (?!\w*oma|(?:sub)?type|with|and)\w+){0,2}[ .-]{1,2}(?:\w*plasia|\w*adenomas?|papillomas?|cysts?|granulomas?|histiocytes|\w+itis|inflammation|atypia|mucosa|epitheli(?:um|al)|lining|lined|necrosis|involvement|extension|units?|ectasia|proliferation|tissue|fluid|cancerization|markers?)\b(?! (?:\w*carcinoma|sarcoma|tumor|neoplasm))'
# What a sentence may go on with, where OCR has put a full stop at the end of a line.
runs_on: ['^(?:carcinoma )?(?:in\W?situ|features|differentiation|pattern|component|\w+plasia)\b[^:]*$', '^(?:not \w+|no|none(?: \w+)?|absent|negative|present|yes|indeterminate)\W*$']
# A line that is the rest of the one before it.
continues: ['^secondary (?:gleason )?(?:pattern|grade)', '^(?:\w+ ){0,3}variant\b(?! of)[^:]{0,20}(?:$|:)']
variant_after: ['^\W{1,2}(?:cell\W)?(?:variant|subtype)']
# These name a tumour of their own, and also a variant of another.
types_and_variants: ['follicular|papillary|medullary|clear cell|conventional|oncocyt|squamous']

# A finding may be the name of a form's field. Then its value decides.
finding_phrases: ['^(?!.*\b(?:no|not|negative|absent)\b).*(?:positive|metasta|(?:sion|sis|ment|tion|present|identified|involved|emboli|deposit|\blvs?i|\bpni)s?$)']
zero_before: ['(?<![\d.,/])\b(?:0|zero|none)(?: \(0\))?(?: ?/ ?\d+\)?| (?:out )?of(?: the)? \w+(?: \(\d+\))?)(?: (?!and|with)\w+){0,3} $|(?:^|[:(] ?|\b(?:are|were|with|and) )(?:0|zero) (?:\w+ )?$']
field_after: ['^(?:,? ?(?:right|left|total)| (?:for|by|of|in|and|or)(?:[ -]\w+){1,4}|/[\w /]{1,30}| status| identified| present)?(?: ?\([^()]{2,40}\))? ?(?:[:=?]|\.(?= \w)| -|(?= ?\((?:[0o] ?(?:/|of|out)|-\)))|,? (?=[0o] ?(?:/|of|out))| (?:is|are|was|were)(?= not\b)|(?= (?:not|indeterminate)\b))(?:(?!\(-\))\W)*']
denying_values: ['(?:\w+ly )?(?:no|not|none|nil|absent|neg|negative|zero|n|[lv]?[0o])\b(?![.,]\d|/a)|\(-\)']
doubting_values: ['(?:\w+ ){0,3}(?:suspici|suspect|possibl|probabl|indetermin|equivocal|uncertain|cannot|unknown)|(?:present|yes|positive) ?(?:/|or) ?(?:absent|no|negative)']
affirming_values: ['(?:(?:\w+ly|is|are) )?(?:yes|y\b|x\W+(?:yes|present)|present|identified|positive|seen|noted|(?:multi)?focal|extensive|diffuse|strong|weak|moderate|[lv]?[1-9]\d*\b(?![.)] ?[a-z])|one|two|three|four|five|multiple)']

# Grades. A number that measures or counts is none, nor is the G3 that names a block.
quantity_after: ['[.,]\d|\W?(?:[cm]m\b|%|x ?\d)|(?: ?(?:/|of) ?\d+)? (?:lymph )?(?:foci|cores|nodes|fragments|blocks|mitos[ei]s|tumors|lesions)\b']
block_before:
  - '\b(?:blocks?|cassettes?|slides?|sections?|specimens?|parts?|levels?|label+ed|designated|submitted(?: as)?|on|in|from)\W+(?:[a-z]{1,2}\d+\W+(?:(?:and|to|through) )?)*$'
  - '\b[a-fh-kq-su-z]\d+(?: ?\([^()]*\))?(?:, ?| and | ?[&-] ?)$|\b(?:nodes?|margins?|invasion|extension|tissue) ?\($'
grading: ['grad|differentiated|\w{3}oma|cancer|tumou?r|neoplas|\b[yr]?[pc]?(?:t ?[0-4x]|n[0-3ox]\b)']
grade_words: [well, moderate, poor, low, intermediate, high]
grade_joiner: ['(?:\W{1,3}(?:to|and|or)\W{1,3}| ?[/-] ?| )(?:focally )?']
graded_lesion_before: ['(?<!invasive and )\b(?:in\W?situ|[dl]cis|pin|panin|(?:dys|neo)plasia|\w{4,}itis|steatosis)\b\)?(?:[ ,:(-]+(?!\w*oma\b|tumor|invasive|with|and|histolog)[a-z]+){0,4}[ ,:(-]+$']
graded_lesion_after: ['^\)?(?: (?!\w*oma\b|tumor|invasive|with|and)[a-z]+){0,2}[ (-]{1,2}(?:[dl]cis|(?:hg|pan|[acpv])\W?in|[hl]?sil|intra\W?epithelial|(?:dys|neo)plas(?:ia|tic nodule)|\w{4,}itis|(?:\w*carcinoma )?in\W?situ(?! and| &))\b']

# What is said of a tumour in general, and not of this patient's.
general_before:
  - '\b(?:(?:ha(?:s|ve) been|is|are|was|were) (?:\w+ly |also |not )?(?:reported|described|shown|validated|established|approved|implicated|intended|designed|indicated|used|useful)|ha(?:s|ve) been (?:\w+ly |also )?(?:associated|found|detected|observed|identified)|(?:common|frequent|typical|usual|general|rare)ly (?:\w+ )?(?:seen|found|observed|mutated|associated|expressed|present)|(?:studies|data|trials) (?:have|show|suggest)|literature|predict(?:s|ive|ors?)?|(?:occurs?|common|frequent|prognosis|survival) (?:in|of|for)|(?:subset|majority|percent|treatment|management) of|cases of|such as|individuals with)\b[^:;]*$'
general_after:
  - '^(?: \w+){0,2} (?:patients|kinase|panel|assay|cell lines?|guidelines?)\b|^(?:[ -]\w+){0,5} (?:ha(?:s|ve) been (?:shown|reported|associated)|(?:(?:is|are) )?(?:typically|usually|often|frequently|commonly|generally|rarely)|accounts? for (?:\w+ )?\d+ ?% of (?:all|cases))\b'
# In an addendum or beside an assay, the same of a plural, or of a tumour that is named in passing.
assays: ['\b(?:assays?|tests?|testing|mutations?|genes?|probes?|inhibitors?|antibod\w+|overexpress\w+)\b']
passing_before: ['\b(?:in|of|for|from|among|with|including)(?:[ ,/-]+(?!(?:is|are|was|as|now)\b)\w+){0,8}[ -]$']
plurals: ['(?:(?<!granul)omas|cancers)\b']
this_case_before:
  - '\b(?:(?:consistent|compatible|keeping) with|(?:those|that|features|diagnostic|indicative|typical|characteristic|focus|foci|fragments?|areas?|component|evidence|free) (?:of|for)|(?:positive|negative) for|(?:support|confirm|favou?r|show|reveal|represent|contain|demonstrat|indicat)(?:e|e?s|ed|ing)?(?<!indicated)|(?:nodes?|tissue) with|classified as|(?:revised|amended|changed|corrected)(?: from[\w ]+)? to|(?<!in the )(?<!for the )diagnosis|this(?! (?:\w+ )?(?:test|assay|mutation|antibody|marker))|patient.s)(?:[ ,:/-]+(?!in\b|for\b|that\b|is\b|has\b|have\b)\w+){0,7}[ :-]+$'
  - '\b(?:on|in|of) the(?:[ -](?!(?:of|for|in|with)\b)\w+){0,3} $'
# A reference. Its title follows its authors, or comes before its journal.
references: ['^(?:selected )?(?:references?|bibliography|literature|citations?) ?(?::|\.$)']
authors: ['\bet\.? al\W*$|(?-i:\b[A-Z][a-z]+ [A-Z]{1,2}, [A-Z][a-z]+ [A-Z]{1,2}\.$)']
titled: ['\bet\.? al\b[.,]? ?[:,.] ?\w+ \w+ \w+']
journal: ['^(?:(?:am|ann|arch|br|clin|endocr|engl|eur|hum|int|j|lab|med|mod|mol|n|nat|oncol|pathol|res|surg|urol|virchows|cancer(?= res))\b\W*){2,}(?:\d|$)', '\b(?:19|20)\d\d\)?(?: [a-z]{3}(?: \d+)?)? ?[;,:] ?\d+ ?(?:\(\w+\))? ?: ?\d|\b\d+(?: ?\(\d+\))?: ?\d+-\d+,? \(?(?:19|20)\d\d|\bdoi\b|\bpmid\b']

# In an addendum, what makes its diagnosis replace the first one.
revising:
  - '(?:revised|amended|corrected|changed|new|updated|integrated) (?:\w+ )?diagnos|reclassif|supersede|should read'
  - '(?:diagnos[ie]s|type|classification)\b.{0,80}\b(?:revised|amended|corrected|changed)'
concluding:
  - 'revis|amend|correct|chang|\bbest\b|classified as|diagnos|support|confirm|consistent with'
  - 'in keeping with|those of|rather than|favou?r|indicat|\b(?:is|represents) an? |\btumou?r is\b'

# Class phrases that state a result, and so need no tumour beside them.
result_phrases: ['positive|negative|amplif|equivocal|grade|differentiated|score|gleason|\+|\d']

# Class phrases that give way to a graver class of the same report.
precursor_phrases: ['in\W?situ|non\W?invasive|intra\W?epithelial|dysplasia|^[dl]?cis$']
malignant_names: ['(?:carcin|sarc|lymph|melan|blast|mesotheli)oma|leuka?emia']
benign_phrases: ['benign|normal|unremarkable|^no |negative for|free of|hyperplas|reactive|(?<!cyst)adenoma']

# Where the name of a diagnosis ends, read backwards from its noun.
not_in_a_diagnosis: [
  the, and, with, for, from, this, that, are, was, shows, show, showing, reveals, represents, type,
  subtype, differentiated, grade, metastatic, residual, multifocal, focal, focally, extensive, left,
  right, lobe, primary, diagnosis, histologic, histological, tumor, within, involved, positive,
  containing, contains, identified, present, mild, moderate, severe, two, one, none, specimen,
  biopsy]

# Whole words that tell a report's language. One that fits both lists is foreign.
english_words:
  - 'the|of|and|with|without|for|from|not|are|to|by|at|or|this|left|right|upper|lower|free|seen|one|two'
  - 'cells?|nodes?|margins?|benign|malignant|diagnosis|report|specimen|tissue|size|clear|high|low|absent'
  - 'breast|lungs?|liver|skin|brain|bladder|stomach|neck|bone|blood|tumour|disease|gross|name|present'
  - '\w{3,}(?:ed|ing|ous|ness|[^aeiou]y|ic|ical)|\w*(?:ght|ough|own|ee[dpt]|ey)'
foreign_words:
  - '\w*[^\W\x00-\u03ff\u1e00-\u1fff\ufb00-\ufb06]{2}\w*|[\u3040-\u9fff]|[\u0370-\u03ff]{3,}'  # other scripts
  # Portuguese, Spanish and Italian
  - 'de|da|d[ao]s|del|dell[aoe]|di|dei|las?|los|un[ao]?|uma|se[mn]|sin|senza|co[mn]|para|por'
  - '(?:ob|os)serva(?:no?|m)?|que|che|n[aã]o|hay|nel|nella|ness?un[ao]?|alt[oa]|ba[jsx]+o|baixo|grau|libres?|livres?|diagnosi'
  - 'mama|mammella|p[ou]lm(?:[aã]o|[oó]n|one)|pr[oó]stata|ri[nñ][oó]n|rene|pele|piel|c[eé]lulas?|cellul(?:es?|a)'
  - '\w{2,}(?:[cç][aã]o|[cç][oõ]es|ci[oó]n(?<!suspicion)|sión|[zs]ion[ei]|[eê]n[cz]i?a|iv[oi]s?|ad[oa]s?|ic[oi]s?|os[oi]|[ae]nt[ei]|ziat[oa])'
  - '\w*(?:bi[oó]psia|[eo]ctom[ií]a|malign[oae]|benign[oae]|escamos\w+|celular|mioma|mentos?|menti|uterin[oa])|iperplasia|duttale|papilar|ne[ou]plasi[ae]s'
  # French, German and Dutch
  - 'du|des|les?|une|est|avec|sans|pas|dans|sur|aucune?|sein|rein|poumon|tumeur|gauche|droite?'
  - 'der|die|dem|und|mit|ohne|kein\w{0,2}|nicht|nachweis|anhalt|eine?[mnrs]?|von|vom|im|ist|f[uü]r|bei|links|rechts|befund'
  - 'het|een|van|geen|niet|zonder|voor|zijn|conclusie|biopt\w{0,2}|prostaat|\w*weefsel|\w*(?:gewebe|frei|knoten|weisbar)'
  - '\w{3,}(?:[ncgh]ome?s?(?<!ndrome)(?<!outcome)|[ncf]oom|asie|opsie|omie|ique|aire|iert\w{0,2}|eerde?|isch\w{0,2}|ung(?:en)?|ie[fv]|tie|tif|sif|eux|euse)'
  # Polish, Czech, the Nordic languages and Turkish
  - 'rak|oraz|och|ile|ei'
# A denial in any of the other languages of the Latin script that reports are commonly written in
foreign_denials:
  - 'bez|brak|nie|nen[ií]|nebyl[aoy]?|nema|nije|brez|nem|nincs|nu|f[aă]r[aă]|nav|n[eė]ra|puudub|nuk|ilman'
  - 'utan|uden|uten|inge[nt]|inga|ikke|inte|ej|yok(?:tur)?|\w+m[ae]di|\w+m[ei][sş]tir'
  - 'tidak|tanpa|bukan|tiada|kh[oô]ng|hindi|wala(?:ng)?|hakuna'
# Names and terms that English has taken over.
loan_phrases: ['\b(?-i:PAS|D[aeiu]|Del|El|L[aeo]s?|V[ao]n)\b|technique|oblique|lentigo maligna|\bde novo|\bvon (?:hippel|brunn|meyenburg|willebrand)|\bpara(?:-| ?aortic)|\.com\b']
