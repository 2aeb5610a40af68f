# For the scripts that run real models, the peer tests and the type checker. The library needs none of it.
channels: [conda-forge]
dependencies:
  - python=3.11
  - pytorch=2.13=cpu*
  - transformers=5.17.0
  - scikit-learn=1.9
  - pytest=9
  - mypy=2.3
