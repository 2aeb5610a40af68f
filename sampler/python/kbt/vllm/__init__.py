"""kbt in vLLM. Set KBT_OPTIONS, and vLLM loads this by itself; see docs/servers.md."""

from kbt import _hosting


def _install() -> None:
    from kbt.vllm import _engine

    _engine.install()


def _plug_in() -> None:
    _hosting.plug_in("vLLM", _install)
