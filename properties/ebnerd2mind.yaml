# From EB-NeRD (Danish) to MIND (English).
source_format: ebnerd
source_path: data/ebnerd
target_format: mind
target_path: data/mind
similarity_threshold: 0.5
