# The site codes in TCGA barcodes, grouped by hospital: a hospital has a code for each study, and
# often several spellings. Computed from TCGA's table of tissue source sites (NCI GDC).
ABS - IUPUI: 2X 90 91 GD GE GF GG GH GI GJ GK GL H3 H7 H8 H9 IE IP S8 SA X7
ABS - Lahey Clinic: IZ J1 J2 J4 K4 K6 K7 K8 KA PZ
ABS - Research Metrics Pakistan: JA JL
Albert Einstein Medical Center: 3L S2 S3 SJ VZ XB XC YW
Alberta Health Services: 3X G3 HA IB
Alliance: VA
Asbestos Diseases Research Institute: UT
Asterand: 85 86 BR E7 E8 E9 EA EB EC ED F4 F5 F6 F7 F9 FA FB FC IG UE
BC Cancer Agency: 36 GZ KP
BLN - Baylor: FJ JU JV JW KG MG MH MI MJ MK ML MM MN QF QG RH SB SN XH
Barretos Cancer Hospital: 4Z UF VQ VR VS YR YS YT YU
Boston Medical Center: 3K SE UJ UL UN UP UR
Brigham and Women's Hospital: WK ZN
CHI-Penrose Colorado: 81 82 83 EU EV FH R1 R2 R3
Cambridge BioSource: NM
Candler: L9 LA LB LL NH QS R9 RA ZA
Capital Biosciences: UV XV
Carle Cancer Center: 3J
Case Western: 19 FG
Case Western - St Joes: HT
Cedars Sinai: 23 28 A5 DS IW ND
Christiana Healthcare: 41 42 43 44 A6 A7 AF B2 B3 BK BL EP EQ H2 H6 HM IJ IK KF L7
Cleveland Clinic: 5G GV IA RT SG V2 V3 X3
Columbia University: 3C 3E
Cornell Medical College: KC KQ
Cureline: 35 37 5C 5J AM AN AW B4 B7 BF EF P5 Z4 Z5 Z6
Dept of Neurosurgery at University of Heidelberg: S9
Duke: 12 29 4P 4Q 4R 4S 4T 5F B5 B6 E1 NA V5 V6
Emory University: 14 3T Q4 Q9 QA QB QC QD QK RB WD YX
Erasmus MC: 2F 2G 2H WB
Essen: FS
Fondazione Besta: 27 QH
Fox Chase: 20 21 64 AK AL HH HI HJ HK HL PC PD PE
Fred Hutchinson: P3
Fundacio Clinic per a la Recerca Biomedica: GS
Garvan Institute of Medical Research: US W7
Global BioClinical - Georgia: TE TG TK TL VB
Global Bioclinical-Moldova: ST SU SW TR
Greater Poland Cancer Center: D5 D6 D7 D8 D9 EI
Greenville Health System: 2K 3N 3P 3Q W8 WF WG WH WJ
Gundersen Lutheran: L3 L4 LQ LS LT NS PH PJ R7 S6
Gynecologic Oncology Group: 04 AX EK
Hartford Hospital: KT KU KV KZ L1 LC LD LG LH LI
Harvard: 30 CK CL CZ KN
Harvard Beth Israel: QU
Henry Ford Hospital: 06 DU
Holy Cross: 5S 5T
Hospital Louis Pradel: 4V
Huntsman Cancer Institute: VM
IDI-IRCCS: Z2
ILSBio: 70 71 C8 C9 CA CB CC CD CE CF DT J7 LN LP MO QN ZD
Imperial College: 31
Indivumed: 05 66 A8 AA AG C4 CG CH
Institut Curie: V4
Institute for Medical Research: X4
Institute of Human Virology Nigeria: PL PN VG VK VL X5
Instituto Nacional de Cancerologia: QV QW
International Genomics Consortium: 01 55 56 57 87 A3 A4 AC AD AH AJ FM FN FP FU FV FW FX FY GC HC HD HZ NP NQ OW SQ WZ ZT
John Wayne Cancer Center: VV W3 Z7 Z8
Johns Hopkins: 1Z 33 49 BB ET FK FQ WY XT
MD Anderson: 02 10 11 3G 3H CJ CV D3 DI EL G2 GM GP IF KK KO MA N9 P4 R5 R6 R8 SD WC
MSKCC: 13 2A 39 AO AP BP BQ CM DC DJ DK DX HW IR IS KH KL MX N5 RS SC XM YV
Maine Medical Center: PT TP
Mary Bird Perkins Cancer Center - Our Lady of the Lake: 3Z 4A 4B 4C 4N UU
Mayo: 15 22 25 2J AR CW D1 DB DD DZ J8 NF SX SY W5 XK
Medical College of Georgia: CX DO H1 H4 H5 SS V7 V8 V9
Medical College of Wisconsin: 4Y 5B C5 W2 ZP
Melbourne Health: J9
Moffitt Cancer Center: 2Y 2Z 3A 3B
Molecular Response: 4D 4E T3 T6 T7 T9
Montefiore Medical Center: MY MZ N1 PG RG
Mount Sinai School of Medicine: KD KE OK QJ
NCH: 72 AV
NCI HRE Branch: ZJ
NCI Urologic Oncology Branch: DV DW KM VN
National Cancer Center Korea: HU HV
National Institutes of Health: L6 QR
Norfolk and Norwich Hospital: WE
Northwestern University: RU RV VW VX
OICR: 63 75 79 80 DF DG HE HF HN HP HQ HR HS M8 M9
Ohio State University: FE TN YZ
PROCURE Biobank: YL
Papworth Hospital: SH
Peter MacCallum Cancer Center: RD RE
Prince Charles Hospital: 77 78
Princess Margaret Hospital (Canada): 18
Proteogenex: 4H 4J 4K 4L 5Q 5R
Providence Portland Medical Center: XD
Regina Elena National Cancer Institute: 5U
Retina Consultants Houston: 5H
Roswell Park: 59 5V 60 65 73 E2 E3 E5 E6 G4 G5 G6 G7 G8 G9 GN HG NG NI OU PR QQ YY
Saint Mary's Health Care: O8 O9 OC OD OE OJ
Sapienza University of Rome: 4G
SingHealth: FF
Spectrum Health: XX XY Y8 YA YB YC YD ZE ZU
St Joseph: 46 67 AS AT AU BW
St. Joseph's Hospital Arizona: 32 5K RL RM RN RP RQ RR SK SL T1 X8
Stanford University: YH YJ
Swedish Neurosciences: 74
TGen: 07 P6 P7
Tayside Tissue Bank: ZQ ZR ZS
Technical University of Munich: 2L 2M 2N
The University of New South Wales: TM
Thomas Jefferson University: 76 CS
Thoraxklinik: 58 62 ZB
Toronto Western Hospital: 16
Tufts Medical Center: SR
UCLA: Z3
UCSF: 08 09 A1 RY UB UY UZ V1 W6
UNC: 38 51 AQ AY B8 B9 BA BC BM CU DE EX EY EZ F1 F2 FR HB M7 N8 OX OY QT UW W4 ZH
UT Southwestern: GU XG
University Health Network: CQ EM EO JY KB PK SP XU
University Hospital Erlangen: 5N 5P
University Hospital Motol: S7
University Medical Center Hamburg-Eppendorf: ZG
University of Alabama: 5W 5X ZW ZX
University of Arizona: Y5 Y6 YN
University of California San Diego: 2P 2V 3W
University of California, Davis: X9
University of Chicago: 3U FD OL QL S4
University of Colorado Denver: PQ T2
University of Florida: 26 DH ES
University of Hawaii: BS DR FL
University of Iowa: X6
University of Kansas: 2E 3M 6A W9 WL WM WN WP WQ WR WS WT XJ
University of Liverpool: VD
University of Mannheim: ZC
University of Miami: 4W 52 53 5D EW FT IH IM IQ KJ L8 MW
University of Michigan: DM DQ DY KR KS L5 OR RW
University of Minnesota: MB ME MF MR MS MT MU MV P9 PA PB RX SO XA
University of Nebraska Medical Center (UNMC): GR
University of New Mexico: 2W 3R 3S Y3 ZK
University of Oklahoma HSC: 6D Q1 Q2 Q3 QM S5
University of Pennsylvania: TS TT VF
University of Pittsburgh: 34 50 61 AZ B0 B1 BD BG BH BI BJ BT CI CN EJ ER FZ IC IN K1 LK N6 P8
University of Puerto Rico: YF YG
University of Rochester: JZ
University of Sao Paulo: 5L 5M 6G TQ XN XP XQ XR XS
University of Schleswig-Holstein: WA
University of Sheffield: ZF
University of Southern California: XE XF
University of Sydney: EE
University of Ulm: ZM
University of Utah: RC
University of Washington: UC X2
University of Western Australia: UD
Valley Hospital: ZL
Vanderbilt: CR VT
Wake Forest University: 5A TV WU WW
Walter Reed: A2
Washington University: 17 24 92 93 AB FI JX N7 SI VP
Washington University - Alabama: 98 99
Washington University - CALGB: O1 O2
Washington University - CHUV: NB NC
Washington University - Cleveland Clinic: 68 69
Washington University - Emory: 94 95
Washington University - Mayo Clinic: MP
Washington University - NYU: 96 97 MQ
Washington University - Rush University: NJ NK
Wills Eye Institute: RZ
Yale: 4X DA WX
