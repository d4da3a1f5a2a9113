"""Settings of a process, from WAVEKIN_* variables."""

from pathlib import Path

import platformdirs
from pydantic import Field
from pydantic_settings import BaseSettings, SettingsConfigDict

LOG_FORMAT = "%(asctime)s %(levelname)s %(message)s"


class Config(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="WAVEKIN_", env_ignore_empty=True, frozen=True)

    data_dir: Path = Field(default_factory=lambda: platformdirs.user_data_path("wavekin"))
    database_url: str | None = None
    blob_url: str | None = None
    api_key: str | None = None
