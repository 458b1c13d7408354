title: Number of target users
description: More and more of the sampled users train, and the test impressions stay the same.
models: [XLingNRMS, NRMS, TranslationTarget]
shots: [9]  # The paper's users have fewer than ten clicks.
settings:
  target_users: 4500
sweep:
  trained_users: [500, 1500, 2500, 3500, 4500]
