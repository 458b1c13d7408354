# The published recipes of Guo et al. (2023) and of Feng and Cautis (2022). Give it after a preset:
#   --config_files="mind2adressa paper"
target_history: 50
source_users: 10000
target_users: 200
similarity_threshold: 0.6
top_k: 1
sentence_encoder: sentence-transformers/distiluse-base-multilingual-cased-v2
negative_pool: catalogue
sampled_negatives: 4

when target_format=mind:
  similarity_threshold: 0.5

# XLingNRMS and the baselines that are settings of it. Other models keep their own recipes.
when family=nrms:
  sentence_vectors: false
  weight_averaging: false
  epochs: 20
  stopping_step: 20  # run every epoch, and keep the best
  train_batch_size: 80
  learner: adam
  learning_rate: 3.0e-4
  embedding_size: 300
  n_heads: 20
  attention_size: 200
  dropout_prob: 0.2
  title_length: 30
  MAX_ITEM_LIST_LENGTH: 50
  masking: true
  alignment_weight: 1.0
  source_weight: 0.2
  train_negatives: 4
  when target_format=mind:
    learning_rate: 1.0e-4

when model=IGNiteR:
  ties: false
  recent_adoption: false
  weight_averaging: false
  influence_size: 100
  view_size: 128
  attention_size: 200
  cascade_length: 30
  title_length: 20
  target_history: 20
  train_negatives: 4
  learning_rate: 3.0e-3  # The text that we have gives none.
  when target_format=weibo:
    influence_size: 50

# IGNiteR's data sets: all users train, and negatives are posts of the last three months.
when target_format=twitter: &microblog
  target_users: null
  target_history: 20
  negative_pool: recent
  negative_window_hours: 2160
  sampled_negatives: 10
when target_format=weibo: *microblog

# Adressa's week: days 1 to 5 are history, day 6 trains, day 7 evaluates. Days start at 23:00 UTC.
when target_format=adressa:
  train_from: 2017-01-05T23:00:00Z
  evaluate_from: 2017-01-06T23:00:00Z
when source_format=adressa:
  source_from: 2017-01-05T23:00:00Z
  source_until: 2017-01-06T23:00:00Z
