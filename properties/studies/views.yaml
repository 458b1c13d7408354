title: Views
description: IGNiteR less one view or addition at a time, with the mean attention that a test candidate's views get.
about: IGNiteR
shots: [all]
variants:
  IGNiteR: {}
  No title: {views: [diffusion, adoption]}
  No diffusion: {views: [title, adoption]}
  No adoption: {views: [title, diffusion]}
  No ties: {ties: false}
  Hourly adoption: {recent_adoption: false}
  Initiator only: {cascade_length: 1}
