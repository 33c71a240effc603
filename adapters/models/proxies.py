"""Which proxy, if any, the environment names for a server."""

import ipaddress
from fnmatch import fnmatchcase
from urllib.parse import SplitResult, urlsplit
from urllib.request import getproxies, proxy_bypass


def proxy_for(server: str) -> str | None:
    """A server on this machine is always reached directly."""
    address = urlsplit(server)
    if address.hostname in ("localhost", "127.0.0.1", "::1"):
        return None
    proxies = getproxies()
    proxy = proxies.get(address.scheme) or proxies.get("all")
    exceptions = proxies.get("no", "").lower().replace(",", " ").replace(";", " ").split()
    if not proxy or any(_covers(entry, address) for entry in exceptions):
        return None
    if proxy_bypass(address.netloc):  # which also knows the settings of macOS and Windows
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _covers(entry: str, address: SplitResult) -> bool:
    """An entry of NO_PROXY: a range, an address, a domain or a pattern, maybe with a port."""
    host = (address.hostname or "").rstrip(".")
    try:
        network = ipaddress.ip_network(entry.replace("[", "").replace("]", ""), strict=False)
        return ipaddress.ip_address(host) in network
    except ValueError:
        pass
    try:
        named = urlsplit(entry if "://" in entry else f"//{entry}")
        port = named.port
    except ValueError:
        return False
    if port not in (None, address.port or (443 if address.scheme == "https" else 80)):
        return False
    domain = (named.hostname or "").strip(".")
    is_named = fnmatchcase(host, domain) or fnmatchcase(host, f"*.{domain}")
    return is_named and named.scheme in ("", address.scheme)
