# Simulated reposts of model-written titles. No evidence of accuracy.
dataset: demo_cascades
model: IGNiteR
target_format: table
target_path: demo:cascades
shots: all
min_history: 2
target_history: 20
negative_pool: recent
sampled_negatives: 10
