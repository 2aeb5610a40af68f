from servers import release  # noqa: F401
