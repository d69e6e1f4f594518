# How a report states a field, in any organ. The patterns match in any letter case.

revising_value: ['revis|amend|correct|(?<!un)chang(?!es)|is now|should (?:read|be)|upgrad|upstag|downstag|supersede']

# Stages. One that is clinical, earlier or only considered does not count.
staged_before: ['(?:stag(?:e|ed|ing)|TNM|AJCC|\(p?[TNM]\)|pathological [TNM]|(?:tumou?r )?extent(?: of invasion)?|classification|primary tumou?r|(?:regional lymph nodes|distant metastasis) ?:)(?: is| as|\W+\([^()]*\))?\W{0,6}$']
staging_line: ['patholog\w+ ?(?:TNM|stag)[^.]*$']
other_stages: ['fibros|cirrho|hepatitis|batts|ishak|metavir|kidney disease|trichrome|dukes|unos|grade \d']
doubted_stage: ['(?: \w+)? (?:can ?not be (?:excluded|ruled out)|is (?:not excluded|possible|suspected))']
answer_after: ['\W{0,3}(?:is |was )?(?:positive|negative|present|absent|not?|yes|identified|seen|noted|and|or)\b']
not_staged_before:
  - '(?:(?:clinical(?:ly)?|radiolog\w+|imaging|\bMRI|pre-?treatment)(?: sta ?g\w+)?(?: is| as)?\W{0,4}|\b(?-i:[yr]?[cC]|mr|MR) ?)(?:(?:mr)?[TN]\S{1,6},? ?){0,2}$'
  - '\b(?:not|suggest|criteria for|(?:would|could) be|patient with|(?:previous|prior)\b[^.:;]{0,30} was(?: staged)?)(?: as)? (?:p[TN]\S+ )?$'

# Lymph nodes
numbers: [zero, one, two, three, four, five, six, seven, eight, nine, ten, eleven, twelve, thirteen,
  fourteen, fifteen, sixteen, seventeen, eighteen, nineteen]
tens: [twenty, thirty, forty, fifty, sixty, seventy, eighty, ninety]
nodes_examined:
  - '(?<!sentinel )(?<!sentinel lymph )(?:nodes?|number|total|#) (?:examined|identified|evaluated|sampled|found|submitted|recovered|retrieved|harvested|present(?=: \d))(?= ?[:=(\d])'
  - 'total (?:(?:number|no\.?|#) of )?(?:regional )?(?:lymph )?nodes(?= ?:)'
nodes_positive:
  - '(?<!sentinel )(?<!sentinel lymph )(?:nodes?|number|total|#) (?:involved|positive|(?:with|containing) (?:(?:m[ai]cro)?metasta\w+|tumou?r|carcinoma))(?: (?:by|for|with))?(?: (?:metasta\w+|tumou?r|carcinoma)){0,2}(?= ?[:=(\d])'
  - '(?:number|no\.?|#) of (?:positive|involved|metastatic) (?:regional )?(?:lymph )?nodes|(?<=\. )positive (?:lymph )?nodes(?=:)|(?<=\d[;,] )positive(?=:)'
all_nodes_free: ['\ball regional lymph nodes (?:are )?negative']
are_free: ['(?: \w+){0,2} nodes (?:are )?(?:negative|free|benign|uninvolved)[^(]*$']
node_places: ['\b(?:left|right|(?:non-?)?sentinel|level \w+|station \w+|\d+[lr]|\w*aortic|pelvic|hilar|iliac|obturator|inguinal)\b|#\d+']
benign_in_nodes: ['granulom|endosalping|endometrios|treatment effect|nevus']
node_sides: ['\b(?:left|right)\b']
further_nodes: ['\b\w+(?= (?:additional|further) (?:lymph )?nodes (?:are )?negative[^/]*$)']
deposits: ['\btumou?r deposits?']
node_totals: ['\bp ?n ?[0-3ox]|\btotal\b|\boverall\b|\bsummary\b']
node_results: ['(?:\(?\d+ ?/ ?\d+\)|negative|positive|benign|metasta|no (?:evidence|tumou?r|metasta|carcinoma|malig)|free|for |with |tissue)[^.:\n]{0,90}\.']
nodes_free:
  - '\b(?:no|not|without|negative|free|absence|lack|none|nor)\b(?:[ /,-]+(?!but\b|with\b|one\b|two\b|\d)\w+){0,7}?[ /-]+(?:metasta\w+|\w*carcinoma|tumou?r\w*|malignan\w+|neoplas\w+|involv\w+|cancer)(?: (?:\w+ ){0,2}(?:\w*carcinoma|tumou?r|disease|melanoma|involvement))?'
  - 'tumou?r.{1,2}free|(?<!triple.)(?<!receptor.)\bnegative\b|metasta\w+(?: \w+oma)?(?::| is| are) (?:not \w+|absent)|\bbenign\b|\buninvolved(?: by \w+(?: \w+oma)?)?|\breactive\b|unremarkable|no (?:significant )?patholog'
nodes_involved: ['metasta|\bpositive\b|\binvolv(?:ed|es|ing)\b|\binfiltrat|\w{3}oma (?:is )?(?:present |identified )?(?:in|within)\b|replaced by|(?<!or )(?<!for )(?<!of )lymphoma']
metastases: ['(?<!or )\blymphoma|(?<!by )metastatic,? (?:[\w-]+ ){0,4}\w{3,}oma|(?<!\d )positive (?:for|lymph) (?:metasta|carcinoma|tumou?r|node)|\([1-9]\d? ?/ ?\d\d\)']
not_node_results:
  - 'extra\W?(?:nodal|capsular) \w+[^.;]*|distant metasta[^.;]*|\bp ?m ?[01x]\b.*|(?:(?<=nodes),|(?<=\d)) \(?including \w+ of .*'
  - '[,;] (?:the )?(?:size of|largest)[^/]*$|\b(?:on|by) (?:[\w&]+ ){0,3}(?:stain|immuno)\w+|prior (?:therapy|treatment)|number of (?=[^:]*: \d+(?:/| of )\d)'
not_node_counts:
  - '^[^/]*(?:cannot be|unknown|not (?:specified|applicable|submitted|sampled|examined))|\bn/a\b|\bnumber\b|#(?: of| ?inv)|\bhistory|\bprevious|\bprior\b|\bsize of|\blargest (?:\w+ ){0,3}(?:metasta|node|deposit)[^/]*$'
  - '\bno (?:\w+ ){0,3}(?:lymph )?nodes? (?:\w+ ){0,2}(?:identified|present|submitted|sampled|seen|found|received)|patients|\bstain|immuno|location of'
not_nodes_before: ['(?:grade|score|levels?|stations?|zones?|parts?|blocks?|slides?|page|edition)\W{0,3}$']

# Present or absent. An answer follows the name of a finding, and whatever is named along with it.
lymphovascular_invasion:
  - '(?<!dermal )(?<!dermal lymph-)(?<!vein )\b(?:\w{0,6}lymph\w*\W{0,3}(?:vascular|vessels?|space)|angio\W{0,2}lymphatic|lymphatics?|(?:micro)?vascular|venous|(?:blood|small|lymph) vessels?|angio(?=\W?inv))(?:(?!\. peri)[ ,/.()-]{1,3}(?:and|n?or|vascular|lymphatic|venous|blood|sanguineous|peri\W?neural|space|channel|large|small|vessels?|tumou?r)){0,6}[ .)-]{0,3}(?:invasions?|permeation|infiltration|involvement|emboli\w*)\b'
  - '\binvasion (?:of )?(?:the )?(?:vasc\w* ?/ ?lymphatic|lymph\w* ?(?:vessels?|spaces?|channels?)|lymphatics?|(?:blood|small) vessels)|\blymphang\w+ carcinomatosa|carcinomatous lymphang\w+|(?-i:\b(?:LVS?|[EI]MV)I\b)'
perineural_invasion:
  - '\b(?:peri\W?neur(?:i?al)|neural)(?:[ ,/.()-]{1,3}(?:and|or|lymph\w*|\w*vascular|angio\w+|venous|intraneural|space|tumou?r)){0,5}[ .)-]{0,3}(?:invasions?|permeation|infiltration|involvement|spread|growth)\b|\bneurotropism|(?-i:\bPNI\b)'
partial_names: ['(?:venous|blood)(?:(?!lymph|small).)*|[ei]mvi']  # denying these leaves the lymphatics open
tnm_nearby: ['(?-i:p ?[TN] ?[0-4lOX]|\b[LV] ?[01O]\W{1,2}[VR] ?[01O])']
before_answer:
  - '(?:(?:,| and| or|/)(?: \w+){1,3} (?:invasion|extension)|(?:, \w+){0,3},? and \w+(?= are))?(?: (?:by|of) (?:\w+ ){0,2}?(?:tumou?r|\w+oma|neoplasm))?(?: ?\([^()]{1,30}\)){0,2}(?: (?:identified|present) ?(?=[:?]))?(?: ?[?:;,.=''"-]){0,3}(?: (?:is|are|was|were|has been|being|could(?= not be)))? ?(?:\[ ?\] ?[a-z ]+)*(?:[\[(_ ]*x[\])_ ]+)?'
unknown_answer:
  - 'indeterminate|equivocal|suspect|suspici|possibl|probabl|cannot|can not|unknown|uncertain|n/?a\b|not (?:specified|applicable|assess|evaluable|stated|reported|exclu|ruled)|\[ ?\]|present ?/ ?not|(?:yes|no|present|absent)\W{1,3}(?:\w\W+)?(?:yes|no|present|absent)\b(?! \w)'
absent_answer: ['(?:also )?(?:not\.? ?(?:\w+ly |be )?(?:in?denti|seen|present|found|detect|noted|observed|appreciated|evident|apparent|demonstrated|involved)\w*|absent|lacking|none|no|negative|nil|uninvolved)\b|0 ?%|0(?=\.(?!\d)|\s*$)|n\.']
present_answer: ['(?:also |\w+ly )?(?:present|yes|identified|positive|seen|noted|found|observed|evident|detected|demonstrated|extensive|focal|multifocal|prominent|substantial)\b(?! [\w ]{0,20}:)|(?:(?:small|large) vessel|(?:extra|intra)mural)(?: \(\w+\))?[.,]|[1-9]\d? ?%|\+|y\.']
denied_before: ['\b(?:no|without|negative for|absence of|neither|nor|free of|not)\b(?:(?!\b(?:but|with|however|shows?|is|are|there)\b)[^:;])*$']
own_clause: ['(?:invasion|involved|seen|identified|present|\d), @ (?:is )?present| and @ (?:present|is (?:present|seen|identified))|(?:,| and) (?:extensive|focal) @\.']
present_before: ['\b(?:with|shows?|showing|is|are|extensive|focal|multifocal|prominent|positive for|(?:evidence|signs?) of|presence of|foc(?:us|i) of|areas? of|exhibits?|demonstrates?)\b[^:;]{0,60}$']
present_after: [' (?:of|by|in|within) [\w ]{3,30} (?:is|are) (?:present|identified|seen|noted)']
doubted_before: ['\b(?:suspicious|worrisome|probable|possible|equivocal|indefinite|indeterminate for|to (?:assess|evaluate)|no comment|with respect to)\b[^:;]*$']
defining: ['\bp?t[1-4][a-d]?\)? ?:[^:]*$|with or without']

# Margins
margin: ['\b(?:(?-i:CRM\b)|margins?(?:\(s\))?(?!\w)|(?:excision|resection|incision) lines?\b|ink\b(?<=at ink|on ink)|(?:proximal|distal|radial|circumferential|deep)(?=: (?:positive|negative|(?:un)?involved)))']
along_with_invasive: [', positive for (?:[\w-]+ ){0,2}dysplasia|(?<!non.)invasive(?: \w+)?(?:,| and| or)(?: [\w-]+){0,2}? (?:in.?situ|[dl]cis|dysplasia)|(?:in.?situ|[dl]cis)(?: \w+)? (?:and|or) invasive']
other_margins: ['invasive @|(?:obtain|ensure|excision with)[^@]*@|(?:inflammation|disease|itis) \w+ (?:to )?the [\w ]*@|non.?invasive|barrett|site changes|in.?situ|\b[dl]?cis\b|dysplasia|\bpin\b|panin|benign (?:\w+ )?glands|\bgrossly|pushing|infiltrative|frozen']
free_margin_after:
  - '[^.:;]{0,70}?(?:[:;-] ?(?:\w+ ){0,3}?)?\b(?<!not )(?:negative|free|uninvolved|not involved|clear\b(?! cell)|no (?:evidence|involvement|tumou?r|carcinoma|malignancy|invasive)|without (?:tumou?r|neoplas)|unremarkable|benign)'
  - '(?: [\w ]{0,35})?\?? ?: ?(?:no|absent|not identified|r[0o])\b'
free_margin_before: ['\b(?:negative|free|uninvolved|clear)(?: [\w,]+){0,4} $|\b(?:no|not|without)\b[^:;]*\b(?:at|on|to|in|reach|involv\w+) [^:;]*$']
involved_margin_after:
  - '(?: of \w+| status| \([^()]*\))?(?: ?[:,-]| is| are| shows?)* ?(?:focal(?:ly)? |extensively |microscopically )?(?:positive|involved|not (?:free|clear) of|(?<=: )(?:\w*carcinoma|tumou?r) present(?! within))\b(?![\w ]{0,30}[?:](?! ?(?:yes|present)))'
  - '(?: involve\w+(?: by [\w ]+)?)?\?? ?: ?(?:yes|present)\b'
involved_margin_before:
  - '\b(?:(?<!of )positive|(?:involvement|infiltration) (?:of|at)|(?:present|identified|seen) (?:\w+ly )?at|extend\w+ (?:\w+ly )?to|involv(?:es|ing)|reaches|tumou?r (?:on|at)(?= $)|transected at)(?: (?!within|less|\d|for\b|with\b|and\b)[\w/-]+){0,5} $'
excision: ['\b(?:(?:in|not )?completely excised|excision is (?:in)?complete)|(?-i:(?=R)(?:(?<=[MNV][0-3X])|(?<=VO)|(?<=[MNVGn][0-4OX][ ,;])|(?<=[MNVGn][0-4OX][,;] )|(?<=locally |status: |STATUS: ))R ?[012O])\b(?!\.\d)']
new_margins: ['\b(?:new|additional|final|revised|re-?excis\w+|re-?resect\w+)(?: \w+){0,3} margin']

# Grades. In grade_code, @ stands for the G2.
not_grade_before:
  - '(?:in.?situ|\b[dl]?cis\b|intra\W?(?:ductal|epithelial)|dysplasia|\bpin\b|panin|adenoma|hepatitis|inflamm\w+|steato\w+|fibrosis|regression|response|treatment effect|mandard|dworak|mesorect)(?:(?!invasive|infiltrating|(?<!situ )carcinoma(?! in))[^;])*$'
  - '(?:gleason\W?s?|primary|secondary|tertiary|mitotic|mitos[ie]s|tub\w+|architectur\w+|cytolog\w+|budding|activity|intensity|staining)(?: \w+)?\W{0,3}$|tertiary|(?:prostat|gleason).*isup $'
  - '(?:previous|prior)\b[^;]{0,30}(?:showed|revealed)[^;]*$'
not_grade_after: ['\w* (?:clusters|pleomorphic|follicles|fever)| \(gleason|(?!, [dl]cis)\W{0,3}(?:(?!invasive|arising|\w*carcinoma,|with\b|and\b)\w+\W{1,2}){0,3}(?:in.?situ|[dl]?cis\b|intra\W?(?:ductal|epithelial)|dysplasia|pin\b|panin|adenoma|atypia|hepatitis|steato|areas?\b|component)']
grade_code: ['(?:p ?[tnm] ?[0-4xlo]|grad|differentiat|\w{3}oma\b)[^@]{0,25}@|@\W{1,3}(?:p ?t|well|mod|poor|dukes|[lvr] ?[01o]\b|nuclei)']
resection: ['ectomy|seminal vesicle']
overall_before: ['\b(?:overall|global|composite)\b[^.;]{0,30}$']
nuclear_grade: ['(?<!fuhrman )(?<!fuhrman.s )(?<!isup )nuclear\W{1,2}$']

# Sizes and other numbers
size_fields: ['(?<!metastatic )(?:tumou?r (?:size|dimensions?|diameter)|(?:size|diameter) of (?:the )?(?:largest )?(?:invasive \w+|tumou?r|carcinoma|neoplasm|lesion)|invasive (?:\w+ )?size)(?:\W{1,4}(?:(?:centi|milli)met\w+|(?:correct|revis|amend)ed to|carcinoma|greatest|largest|maximum|maximal|dimensions?|diameter|size|of|the|tumou?r|invasi\w+|focus|lesion|is|in|cm|mm|gross|microscopic|approximately|measur\w+)){0,12}[^\w<>]{0,4}$']
size_before: ['(?:tumou?r|mass|\w{3}oma|neoplasm|lesion)\b(?:(?!\b(?:kidney|specimen|tissue|segment|lobe|skin|ovary|uterus) (?:\w+ )?(?:measur|is\b))[^;:])*(?:measur\w+|siz\w+(?: of| is| ?[:-])?|diameter(?: of| is)?|dimension(?: of| is)?|spanning|forming an?|[(,-])(?: approximately| about| up to)? ?$|\btumou?r(?: is)? $']
size_after: ['\)?(?: in (?:\w+ )?(?:diameter|dimension|size))?,?(?: (?!of\b|from|to\b|and\b|with\b|in\b)[\w-]+,?){0,6} (?:tumou?r|mass|\w*carcinoma|neoplasm)\b']
not_size_before: ['(?:previous|prior)\b[^;]{0,30}(?:showed|revealed)|\bnod(?:es?|al)\b|metasta|margin|deposit|area diameter|field|\bsite sized|specimen(?: \(|\W+size)|incidental|foc(?:us|i) of (?:\w+ ){1,2}(?:with)?in (?:\w+ ){0,2}(?:fat|adipose)|(?<!with )extra\W?(?:prostatic|capsular|thyroidal) extension,? (?:is present,? )?measur|depth|deep|thick|invades|distance|in.?situ|\b[dl]cis|polyp|adenoma|myoma|lipoma|angioma|hematoma|cyst(?!ic)|granuloma|\bbed\b|\bcores?\b|labell?ed|received|\bp?t[1-4](?!\w?, $)|(?:than|within|exceed\w*|[<>=]) ?$']
not_size_after: ['\W{0,2}(?:\w+ ){0,2}?(?:from|away|beyond|above|below|distal to|proximal to|clear of|fn\b|breslow|biopsy:|to the|of the|or less|or more|but not|deep|in depth|thick|margin|lymph|node|in length)']
maybe_benign: ['^(?!.*(?:carcinoma|sarcoma|melanoma|blastoma|malignant|tumou?r|mass)).*oma\b']
size_in_node:
  - '(?:\bnod(?:es?|al)|metastas[ie]s)(?: \([\d/ ]+\))?[,:]? (?:size of )?(?:the )?tumou?r(?: size)?\W{0,3}@|\blargest (?:tumou?r )?deposit[^@]*@'
  - '@ (?:tumou?r deposit|metasta\w+ \w+oma)|@(?: (?:tumou?r|\w+oma))?,? (?:(?:is )?(?:present |seen )?(?:in|within)|replac\w+) (?:\w+ ){0,4}nodes?\b'
bound_before: ['[<>\u2264\u2265]|\b(?:than|under|over|below|above|least|up to)\b']
other_subject: [':.*:|, (?!(?:approx|about|estimated|at)\w* $)\w{2}|\b(?:not|no|pending|and|negative)\b']

# For inferring what is not stated
spread: ['inva|exten|infiltr|involv|confined|limited|penetrat']
spread_denied: ['\b(?:no|not|negative|without|free|absent|uninvolved)\b']
