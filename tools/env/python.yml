# For running real models, the Python module, the tests against other programs and the type checker.
channels: [conda-forge]
dependencies:
  - python=3.11
  - pytorch=2.13=cpu*
  - transformers=5.17.0
  - scikit-learn=1.9
  - pandas=3.0
  - ml_dtypes=0.5
  - pytest=9
  - mypy=2.3
  - nanobind=2.12
  - gguf=0.17
  - sentencepiece=0.2
  - peft
  - llguidance=1.7
  - openai=2
  - cmake=4
  - ninja
  - pkg-config
