# Everything `tools/bazel test //...` needs. Any edit makes a fresh prefix.
channels: [conda-forge]
dependencies:
  - bazel=7.7.1
  - gxx_impl_linux-64=15  # not gxx, which puts every header of the prefix on the include path
  - sysroot_linux-64=2.28  # oldest glibc that the binaries run on
  - patchelf
  - gtest=1.17.0
  - gmock=1.17.0
  - benchmark=1.9.5
  - libhwy=1.4.0
  - liblbfgs=1.10
  - nlohmann_json=3.12.0
  - cli11=2.6.2
