"""The engines' contract, in SGLang's server."""

from promises import *  # noqa: F403
