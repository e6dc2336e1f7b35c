"""Which proxy the environment names for a host."""

from urllib.request import getproxies, proxy_bypass


def proxy_for(host: str, *schemes: str) -> str | None:
    """The proxy of the first scheme that has one. None if NO_PROXY exempts the host."""
    return None if proxy_bypass(host) else next(filter(None, map(getproxies().get, schemes)), None)
