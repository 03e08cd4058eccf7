"""`placekind cache ...`"""

from typer import Typer

app = Typer(no_args_is_help=True, help="The encoded texts and photos that are kept on disk.")


@app.command()
def info() -> None:
    """Show the cache's folder, size and limit. PLACEKIND_CACHE and PLACEKIND_CACHE_GB set them."""
    from placekind.encoders.cache import Cache

    cache = Cache()
    print(f"{cache.folder}\n{cache.size() / 1e9:.2f} GB used, of at most {cache.limit / 1e9:g} GB")


@app.command()
def clear() -> None:
    """Delete everything in the cache. Downloaded models stay."""
    from placekind.encoders.cache import Cache

    cache = Cache()
    size = cache.size()
    cache.clear()
    print(f"Deleted {size / 1e9:.2f} GB from {cache.folder}")
