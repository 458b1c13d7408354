# From MIND (English) to EB-NeRD (Danish).
source_format: mind
source_path: data/mind
target_format: ebnerd
target_path: data/ebnerd
