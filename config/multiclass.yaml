# yaml-language-server: $schema=schema.json
# A model whose score is a list, beside binary models that share the defaults.
#   {"model": "tickets", "score": [0.7, 0.2, 0.1], "label": "billing"}

defaults:
  windows: [20000]
  labels: {wait: 3d}

models:
  tickets:
    classes: [billing, delivery, other]  # in the order of the scores
    segments: [language]
    reference: {first: 7d}
    labels: {sample: 0.25}               # the wait is still that of the defaults
