"""The flags that kbt's own code needs, in whichever workspace it is built."""

load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_library", "cc_test")

# Edits round once per operation, and a fused multiply-add would change tokens.
_COPTS = ["-ffp-contract=off", "-std=c++20"]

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

def kbt_pytest(name, data = []):
    """Runs NAME.py with pytest. Manual, so that //... never installs Python."""
    native.sh_test(
        name = name,
        size = "large",
        srcs = ["//tools:bazel_python.sh"],
        args = ["-m pytest -q -s -p no:cacheprovider $(rootpath %s.py)" % name],
        data = data + [name + ".py", "@python_env//:python"],
        # For the caches of models, and for downloading them.
        env_inherit = [
            "HOME",
            "XDG_CACHE_HOME",
            "KBT_CACHE",
            "HF_HOME",
            "HF_ENDPOINT",
            "HF_HUB_DISABLE_XET",
            "HF_HUB_DOWNLOAD_TIMEOUT",
            "HF_HUB_ETAG_TIMEOUT",
            "HTTPS_PROXY",
            "SSL_CERT_FILE",
        ],
        tags = ["manual", "local"],
    )
