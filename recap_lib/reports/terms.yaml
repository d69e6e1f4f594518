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

# Words of a class name that say too little to be removed on their own.
generic: [
  high, grade, normal, benign, malignant, positive, negative, primary, kidney, disease, tissue,
  lesion]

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
