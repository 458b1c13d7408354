# Reposts on Twitter15 and Twitter16, with no source. For AMiner's Weibo files, add
#   --target_format=weibo --target_path=DIRECTORY
model: IGNiteR
target_format: twitter
target_path: data/twitter
shots: all
min_history: 2
target_history: 20
negative_pool: recent
negative_window_hours: 24
sampled_negatives: 10
train_batch_size: 512
stopping_step: 1
