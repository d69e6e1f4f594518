"""Many labels in many groups of patients: which can the slides predict?"""
