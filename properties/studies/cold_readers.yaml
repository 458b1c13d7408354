title: Cold users
description: The model sees fewer or more of each target user's latest history items.
models: [XLingNRMS, SentenceCosine]
sweep:
  target_history: [2, 4, 50, 200]
