# Simulated users of model-written English and Norwegian titles. No evidence of accuracy.
dataset: demo
source_format: mind
source_path: demo:mind
target_format: adressa
target_path: demo:adressa
translator: file:demo:translations.tsv
reverse_translator: file:demo:translations.tsv
