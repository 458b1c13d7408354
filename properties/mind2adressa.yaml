# From MIND (English) to Adressa (Norwegian).
source_format: mind
source_path: data/mind
target_format: adressa
target_path: data/adressa
