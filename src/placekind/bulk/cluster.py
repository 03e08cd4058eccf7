"""Connect to a Ray cluster, or start one that keeps to this machine."""

import logging
import os
import secrets
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from placekind.errors import PlacekindError
from placekind.extras import require
from placekind.parallel import core_count
from placekind.progress import log

# Ray reads these as it is imported, and its own processes inherit them.
ALWAYS = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_DATA_DISABLE_PROGRESS_BARS": "1"}
# Despite its name, the first is what makes Ray listen on loopback alone, on every system.
# The second keeps the machine's other users from running code on the cluster.
LOOPBACK_ONLY = "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"
LOCAL = {LOOPBACK_ONLY: "0", "RAY_AUTH_MODE": "token"}
_imported_for: list[str] = []  # The address of the run that imported Ray, if one has.


@contextmanager
def connected(address: str) -> Iterator[None]:
    """A Ray that the program has already started is used as it is, and left running."""
    require("ray")
    if "ray" in sys.modules and sys.modules["ray"].is_initialized():
        log.info("Using the Ray cluster that this program is already connected to.")
        yield
        return
    if address == "local" and "ray" in sys.modules and not _is_kept_local():
        raise PlacekindError(
            "Ray was imported before placekind could keep it to this machine. Start the cluster "
            "yourself and give its address, or do not import Ray first."
        )
    _imported_for.extend([address] * ("ray" not in sys.modules))
    local = LOCAL | {"RAY_AUTH_TOKEN": secrets.token_hex()} if address == "local" else {}
    with _environment(ALWAYS | local):
        import ray

        quiet: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
        try:
            with TemporaryDirectory() as home:
                if address == "local":
                    _start_local(Path(home), quiet)
                else:
                    ray.init(address, **quiet)
                yield
        except ConnectionError as error:
            raise PlacekindError(f"Cannot reach Ray at {address}: {error}") from error
        finally:
            ray.shutdown()


def _is_kept_local() -> bool:
    return _imported_for == ["local"] or os.environ.get(LOOPBACK_ONLY) == "0"


def _start_local(home: Path, options: dict[str, Any]) -> None:
    """Ray gets a home folder of its own, with a cluster's configuration in it.

    Without one it asks the cloud providers' metadata addresses whose machine this is, even with
    usage statistics off.
    """
    import ray

    (home / "ray_bootstrap_config.yaml").write_text("{}", encoding="utf-8")
    homes = ("HOME", "USERPROFILE")
    own = {name: str(Path.home()) for name in homes}  # Workers need the user's, for the caches.
    with _environment(dict.fromkeys(homes, str(home))):
        ray.init(
            "local",
            num_cpus=core_count(),
            include_dashboard=False,
            runtime_env={"env_vars": own},
            **options,
        )


@contextmanager
def _environment(values: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value
