# For tests/python_engines. It is prebuilt, where PyPI's takes minutes to compile.
channels: [conda-forge]
dependencies:
  - python=3.11
  - llama-cpp-python=0.3.16
  - llama.cpp=6191=cpu*
