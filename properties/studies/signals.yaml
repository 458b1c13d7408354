title: Signals
description: XLingNRMS on the target alone, less some live signals at a time.
settings:
  live_signals: true
  source_weight: 0
  alignment_weight: 0
variants:
  All: {}
  No article lifts: {ignored_signals: [day_lift, four_hour_lift, hour_lift]}
  No age: {ignored_signals: [age_lift, age]}
  No exposure: {ignored_signals: [exposure_lift]}
  No repeats: {ignored_signals: [repeat_lift, times_shown]}
  No placement: {ignored_signals: [placement]}
