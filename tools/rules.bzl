"""The flags that kbt's own code needs, in whichever workspace it is built."""

load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_library", "cc_test")

# Edits round once per operation, and a fused multiply-add would change tokens.
_COPTS = ["-ffp-contract=off"]

def kbt_library(name, copts = [], **kwargs):
    cc_library(name = name, copts = _COPTS + copts, **kwargs)

def kbt_binary(name, copts = [], **kwargs):
    cc_binary(name = name, copts = _COPTS + copts, **kwargs)

def kbt_test(name, deps = [], size = "small", **kwargs):
    cc_test(
        name = name,
        srcs = [name + ".cc"],
        copts = _COPTS,
        size = size,
        deps = deps + ["@googletest//:gtest_main"],
        **kwargs
    )
