# What redaction removes. Every term also matches inflected, split, run together or with OCR slips.

# The paper's Table 10, kept apart so that the audit can show what it achieves alone.
paper_terms: [
  LUAD, LUSC, adenocarcinoma, squamous cell carcinoma, IDC, ILC, invasive ductal,
  invasive lobular, CCRCC, CRCC, PRCC, KIRC, KIRP, KICH]

terms: [
  # any organ
  carcinoma, karzinom, NOS, not otherwise specified,
  # lung
  squamous, squamoid, epidermoid, planoepitheliale, planocellulare, spinocellular, plattenepithel,
  escamoso, adeno, adenoca, bronchioloalveolar, bronchoalveolar, bronchioalveolar,
  non small cell, SCC, SCCA, SqCC, SqCa, ADC, ACA, BAC, AIS, MIA, NSCLC,
  # breast
  ductal, lobular, duct cell, duct type, invasive duct, infiltrating duct, lobulillar,
  no special type, no specific type, NST, DCIS, LCIS, ADH, ALH, IDCA, ILCA,
  # kidney
  clear cell, clarocellulare, klarzellig, conventional, hypernephroma, grawitz, papillary,
  papilliform, chromophobe, chromophil, type 1, type 2, type II, RCC, ChRCC, RCCA,
  eosinophilic variant]

# Removed only beside a term, where they would be a stump that tells which term stood there.
companions: [
  cell, renal, kidney cell, mammary, bronchogenic, pulmonary, duct, cancer, ca, neoplasm, neoplasia,
  tumor, tumour, invasive, invasivum, infiltrating, infiltrative, infiltrans, in situ, non, intra,
  small cell, large cell, type, subtype, variant, classic, classical, usual, clear, chromo, breast,
  histologic type, histological type, feature, change, differentiation, component, architecture,
  pattern, growth, structure, morphology, histologic tumor type, granular cell, eosinophilic type,
  pleomorphic type, pleomorphic variant]

# Words of a class name that say too little to be removed, alone or with each other.
generic: [
  high, grade, normal, benign, malignant, positive, negative, primary, kidney, disease, tissue,
  lesion, low, intermediate, moderate, mild, severe, tumor, tumour, other, others, control, healthy,
  abnormal, good, poor, rich, early, late, none, case, free, for, risk]

# Real words near a term, or near a common class name. They stay unless they are a term themselves.
spared: [
  capillary, capillaries, pupillary, maxillary, axillary, mamillary, mammillary, bacillary,
  ancillary, papilla, papillae, papilloma, lobule, lobules, lobulated, lobar, globular, tubular,
  nodular, locular, duct, ducts, ductule, ductules, ductular, ductus, dual, distal, rectal,
  nuclear, nuclear cell, clear well, clear all, epidermis, epidermal, bronchiolar, carcinoid,
  sarcoma, sarcomatous, carcinogen, chromatin, chromogen, chromosome, adenosis, adenoma,
  adenomatous, convention, serious, series, serosa, serosal, serum, fibrous, porous, venous,
  mucous, mucosa, mucin, mucins, follicle, follicles, medulla, diffusely, interstitial, intestine,
  endometrium, endometrial, lymph, lymphoid, lymphatic, melanin, glia, glial, basal, nasal,
  luminal, lumina, granular, glandular, epithelial, epithelium, cellular, vascular, muscular, silica,
  differentiated]

# Class names that are the result of some test.
results: [
  positive, negative, pos, neg, "+", present, absent, amplified, not, non, equivocal, indeterminate,
  mutant, mutated, wild, wildtype, type, wt, retained, lost, loss, intact, deficient, proficient,
  "yes", "no", "true", "false"]

# A pattern for each marker, with its usual spellings. Receptors are reported together, and one's
# result tells another's.
markers:
  - 'ERs?|ESR1|PRs?|PgR|o?estrogens?\w*|progest\w+|hormon\w* ?receptors?|receptors?|allred|triple.?negative|HR'
  - 'HER.?(?:2|II)\w*|c?.?erb.?B.?2\w*|neu|hercep\w+|CEP.?17|triple.?negative'
  - 'ki.?67|MIB.?[1I]|prolifer\w+ (?:index|rate|fraction)'
  - 'MSI\w?|MSS|[dp]?MMR\w?|microsatellite|mismatch.?repair|MLH.?1|MSH.?[26]|PMS.?2'
  - 'T?p53'
  - 'p16\w*|HPV|papilloma.?virus'
  - 'IDH.?[12]?|isocitrate|R132H?'
  - '1p.{0,8}19q|co.?delet\w+'
  - 'EGFR|epidermal growth factor'
  - 'BRAF|V600E?'
  - '[KN].?RAS'
  - 'ALK|anaplastic lymphoma kinase'
  - 'PD.?L.?1|CD274|tumou?r proportion score|combined positive score'
  - 'EBV|EBER|epstein.barr'

grades:
  - 'grad(?:es?|ed|ing)|(?:high|low)grade|G ?[1-4]|fu[hr]{1,3}man\w*|ISUP|gleason|nottingham|elston|bloom|M?SBR|NHG|edmondson'
  - '(?:well|moderately|poorly)\W{0,3}(?:to \w+\W{0,3})?differentiated|undifferentiated|(?:total|overall|combined) score'
