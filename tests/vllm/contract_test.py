"""The engines' contract, in vLLM's server."""

from promises import *  # noqa: F403
