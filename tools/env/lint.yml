channels: [conda-forge]
dependencies:
  - clang-tools=22
  - clang=22  # brings stddef.h and the intrinsics headers that clang-tidy needs
  - buildifier
  - ruff=0.16
  - shellcheck=0.11
