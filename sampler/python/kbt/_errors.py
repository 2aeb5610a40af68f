"""What kbt raises. The message names the cause, and the call has changed nothing."""


class Error(ValueError):
    """The base of kbt's errors."""


class BadArgument(Error):
    """A setting, a token id, or the shape or type of an array is wrong."""


class BadLogit(Error):
    """A live token's logit is NaN or +inf."""


class NoCandidate(Error):
    """Every token is -inf, masked out or banned."""


class NoSolution(Error):
    """No finite positive temperature, or scaling, does what was asked."""
