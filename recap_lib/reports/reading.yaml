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
  - '\b(?:no|not|nor|neither|without|negative for|free of|free from|absence of|lacks?|lacking|rather than|instead of|against|excludes?|excluding|short of|insufficient for|kein\w*|ohne|pas d\w?|absence d\w?|sans|sin|ruled out|rules out|unlike|other than)\b(?:[ /-]+(?!but\b|with\b|favou?r|consistent|and\b)\w+){0,6}[ /("''-]*$'
  - '\b(?:no|negative for|free of)\b(?: \w+){1,5}(?:,(?: \w+){1,3})*,? n?or(?: \w+){0,2} $'
negated_list_before: ['\b(?:no (?:evidence|signs?) of|negative for)(?:(?: \w+){1,3},)+ $']
negated_list_after: ['^(?: \w+){0,3}(?:,(?: \w+){1,3})*,? n?or ']
not_negations: ['\bno (?:special|specific) type|\bnot otherwise specified|\bnot only|\bno\.? ?\d']
uncertain_before:
  - '(?:\brule\W?out|\br/o|\bversus|\bvs\b\.?|\bpossibl[ey]|\bpossibility|\bsuspici\w+|\bsuspect\w*|\bsuggest\w*|\bquery|\bquestion\w*|\bexclude|\bmay\b|\bmight|\bcould|\beither|\bwhether|\bmimic\w*|\bresembl\w+|\breminiscent|\bconcern\w*|\bevaluate for|\brisk (?:of|for)|\bprobability of|\bpatients with|% of|\bif\b)(?:[ /,:("''-]+(?!but\b|favou?r|consistent|confirm)\w+){0,5}[ /:("''-]*$'
  - '(?:\bdifferential|\bddx|\bdistinguish|\bdistinction|\bconsiderations?)(?:(?!favou?r|\bbut\b|however)[^;])*$'
  - '\? ?$|\w{3}oma,? or (?:an? )?(?:\w+ )?$'
earlier_before:
  - '(?:\bhistory|\bhx|\bh/o|\bknown|\bstatus post|\bs/p|\bprevious(?:ly)?|\bprior|\boriginal(?:ly)?|\binitial(?:ly)?|\bformerly|(?:therapy|treat\w+|surgery) for|\bre\W?excision (?:of|for)|\bfrozen(?: section)?|\b(?:changed|revised|amended|corrected) from)(?:(?:[ /("'']+|-)(?!to\b|but\b|now\b|site\b|is (?:revised|changed|amended))\w+){0,6}[ /("''-]*$'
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
  - '^(?:(?: (?!type|with)\w+){0,2} (?:\w*oma|tumor|component|features|differentiation))?(?: in\W?situ)?(?: \(\w+\))?(?: ?[:=-] ?| (?:is|are|was|were|has been) | )(?:not (?:identified|seen|present|found|detected|confirmed|supported|favou?red)|absent|none\b|0 ?%|no ?[.;,]|negative ?[.;]|excluded|ruled out|unlikely|less likely)'
uncertain_after:
  - '^(?:[ /-]\w+){0,4},? (?:versus|vs\b|or (?:\w+ ){0,3}\w{3,}oma\b|(?:cannot|can not|could not|should|must|to) be (?:\w+ )?(?:excluded|ruled out|considered)|(?:is|was) (?:not excluded|not ruled out|considered|possible|suspected))'
  - '^(?: \w+){0,3} ?\?|^ (?:\w+ )?(?:is|are) defined|^ ?(?:-|to|or) ?(?:\d|i+v?)\b(?![.,]\d| ?[cm]m)'
earlier_after: ['^ (?:site|scar)\b|^(?: \w+){0,4} (?:is|was|has been|should be) (?:\w+ )?(?:revised|changed|amended|corrected|reclassified|withdrawn)']
feature_after:
  - '^(?:\W{1,2}(?:and|or|cell))?(?:[ /()-]{1,3}(?!\w*carcinoma|(?:sub)?type|with\b|variant|grade)[a-z]+){0,2}?[ .)-]{1,3}(?:features?|differentiation|architectur\w+|patterns?|growth|areas?|foci|components?|morphology|appearance|configuration|structures?|formations?|changes?|like)\b'
in_situ_after: ['^(?:\W{1,2}(?:cell|(?:adeno)?carcinoma|ca|neoplasia|type))*\W{1,3}(?:in\W{0,2}situ|intra\W?epithelial|non\W{0,2}invasive)']
other_lesion_after:
  - '^(?: (?!\w*oma|(?:sub)?type|with|and)\w+){0,2}[ .-]{1,2}(?:\w*plasia|\w*adenomas?|papillomas?|cysts?|granulomas?|histiocytes|\w+itis|inflammation|atypia|mucosa|epitheli(?:um|al)|lining|lined|necrosis|involvement|extension|units?|ectasia|proliferation|tissue|fluid|cancerization|markers?)\b(?! (?:\w*carcinoma|sarcoma|tumor|neoplasm))'
# What a sentence may go on with, where OCR has put a full stop at the end of a line.
runs_on: ['^(?:carcinoma )?(?:in\W?situ|features|differentiation|pattern|component|\w+plasia)\b[^:]*$']
variant_after: ['^\W{1,2}(?:cell\W)?(?:variant|subtype)']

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
  - '\w*[^\W\x00-\u03ff\u1e00-\u1fff\ufb00-\ufb06]{2}\w*|[\u0370-\u03ff]{3,}'  # other scripts
  # Portuguese, Spanish and Italian
  - 'de|da|d[ao]s|del|dell[aoe]|di|dei|las?|los|un[ao]?|uma|se[mn]|sin|senza|co[mn]|para|por'
  - 'que|che|n[aã]o|hay|nel|nella|ness?un[ao]?|alt[oa]|ba[jsx]+o|baixo|grau|libres?|livres?|diagnosi'
  - 'mama|mammella|p[ou]lm(?:[aã]o|[oó]n|one)|pr[oó]stata|ri[nñ][oó]n|rene|pele|piel|c[eé]lulas?|cellul(?:es?|a)'
  - '\w{2,}(?:[cç][aã]o|[cç][oõ]es|ci[oó]n(?<!suspicion)|sión|[zs]ion[ei]|[eê]n[cz]i?a|iv[oi]s?|ad[oa]s?|ic[oi]s?|os[oi]|[ae]nt[ei]|ziat[oa])'
  - '\w*(?:bi[oó]psia|[eo]ctom[ií]a|malign[oae]|benign[oae]|escamos\w+)|iperplasia|duttale|papilar|ne[ou]plasi[ae]s'
  # French, German and Dutch
  - 'du|des|les?|une|est|avec|sans|pas|dans|sur|aucune?|sein|rein|poumon|tumeur|gauche|droite?'
  - 'der|die|dem|und|mit|ohne|kein\w{0,2}|nicht|nachweis|anhalt|eine?[mnrs]?|von|vom|im|ist|f[uü]r|bei|links|rechts|befund'
  - 'het|een|van|geen|niet|zonder|voor|zijn|conclusie|biopt\w{0,2}|prostaat|\w*weefsel|\w*gewebe'
  - '\w{3,}(?:[ncgh]ome?s?(?<!ndrome)(?<!outcome)|[ncf]oom|asie|opsie|omie|ique|aire|iert\w{0,2}|eerde?|isch\w{0,2}|ung(?:en)?|ie[fv]|tie|tif|sif|eux|euse)'
  # Polish, Czech, the Nordic languages and Turkish
  - 'bez|nie|rak|oraz|och|utan|uden|ingen|ikke|inte|ei|ile|yok'
loan_phrases: ['\b(?-i:PAS)\b|technique|oblique|\bde novo|\bvon (?:hippel|brunn|meyenburg)|\bvan (?:nuys|gieson)|\bpara(?:-| ?aortic)|\.com\b']
