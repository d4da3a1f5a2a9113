"""Collections whose series are spread over shards. Only `on_ray` knows of Ray."""

from app.catalog.catalog import Catalog
from app.config import Config
from app.errors import Invalid


def open_catalog(config: Config) -> Catalog:
    """A catalog that reaches sharded collections too, if there is a cluster."""
    if config.ray_address is None:
        return Catalog(config)
    try:
        from app.cluster.on_ray import OnRay
    except ModuleNotFoundError as error:
        message = f"WAVEKIN_RAY_ADDRESS is set, but {error.name} is not installed. Install wavekin[cluster]."
        raise Invalid("bad_setting", message) from error
    return Catalog(config, OnRay(config.ray_address))
