"""The flags that kbt's own code needs, in whichever workspace it is built."""

load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_library", "cc_test")
load("@rules_shell//shell:sh_binary.bzl", "sh_binary")
load("@rules_shell//shell:sh_test.bzl", "sh_test")

# Edits round once per operation, and a fused multiply-add would change tokens.
_COPTS = ["-ffp-contract=off", "-std=c++20"]

def _unit_impl(ctx):
    unit = ctx.actions.declare_file(ctx.label.name + ".cc")
    line = '#include "%s"  // NOLINT(bugprone-suspicious-include)\n'
    ctx.actions.write(unit, "".join([line % part.short_path.removeprefix("../" + ctx.label.workspace_name + "/") for part in ctx.files.parts]))
    return DefaultInfo(files = depset([unit]))

kbt_unit = rule(_unit_impl, attrs = {"parts": attr.label_list(allow_files = True)})

def _as_one_unit(name, srcs):
    """Joins a target's sources, which would each spend most of their time on the same headers.

    Returns the new `srcs`, and the files that it includes.
    """
    parts = [src for src in srcs if src.endswith(".cc")]
    if len(parts) < 2:
        return srcs, []
    kbt_unit(name = name + "_unit", parts = parts)
    return [name + "_unit"] + [src for src in srcs if src not in parts], parts

def kbt_library(name, srcs = [], copts = [], textual_hdrs = [], **kwargs):
    srcs, parts = _as_one_unit(name, srcs)
    cc_library(name = name, srcs = srcs, textual_hdrs = textual_hdrs + parts, copts = _COPTS + copts, **kwargs)

def kbt_binary(name, srcs, copts = [], deps = [], **kwargs):
    srcs, parts = _as_one_unit(name, srcs)
    if parts:
        cc_library(name = name + "_parts", textual_hdrs = parts)
        deps = deps + [name + "_parts"]
    cc_binary(name = name, srcs = srcs, copts = _COPTS + copts, deps = deps, **kwargs)

def kbt_test(name, hdrs = [], deps = [], size = "small", **kwargs):
    cc_test(
        name = name,
        srcs = [name + ".cc"] + hdrs,
        # A short test spends its time compiling. The code under test is optimised all the same.
        copts = _COPTS + ["-O0" if size == "small" else "-O1"],
        size = size,
        deps = deps + ["@googletest//:gtest_main"],
        **kwargs
    )

_PYTHON = "@python_env//:python"

def kbt_python(name, args, data):
    """Runs Python on `args`. Manual, so that //... never installs Python."""
    sh_binary(
        name = name,
        srcs = ["//tools:bazel_python.sh"],
        args = ["$(rootpath %s)" % _PYTHON] + args,
        data = data + [_PYTHON],
        tags = ["manual"],
    )

def kbt_pytest(name, data = [], timeout = None):
    """Runs NAME.py with pytest. Manual, so that //... never installs Python."""
    sh_test(
        name = name,
        size = "large",
        timeout = timeout,
        srcs = ["//tools:bazel_python.sh"],
        args = ["$(rootpath %s) -m pytest -q -s -p no:cacheprovider $(rootpath %s.py)" % (_PYTHON, name)],
        data = data + [name + ".py", _PYTHON],
        # For the caches of models, and for downloading them.
        env_inherit = [
            "HOME",
            "XDG_CACHE_HOME",
            "KBT_CACHE",
            "KBT_LLAMA_PREFIX",
            "HF_HOME",
            "HF_ENDPOINT",
            "HF_HUB_DISABLE_XET",
            "HF_HUB_DOWNLOAD_TIMEOUT",
            "HF_HUB_ETAG_TIMEOUT",
            "HTTPS_PROXY",
            "PIP_CERT",
            "PIP_INDEX_URL",
            "REQUESTS_CA_BUNDLE",
            "SSL_CERT_FILE",
        ],
        tags = ["manual", "local"],
    )
