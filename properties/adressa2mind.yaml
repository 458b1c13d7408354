# From Adressa (Norwegian) to MIND (English).
source_format: adressa
source_path: data/adressa
target_format: mind
target_path: data/mind
similarity_threshold: 0.5
