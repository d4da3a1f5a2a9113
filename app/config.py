"""Settings of a process, from WAVEKIN_* variables."""

from pathlib import Path
from typing import Any, Literal, Self

import platformdirs
from pydantic import ByteSize, Field, ModelWrapValidatorHandler, ValidationError, model_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from app.errors import Invalid


class Config(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="WAVEKIN_", env_ignore_empty=True, str_strip_whitespace=True, frozen=True
    )

    data_dir: Path = Field(default_factory=lambda: platformdirs.user_data_path("wavekin"))
    database_url: str | None = None
    blob_url: str | None = None
    api_key: str | None = None
    ray_address: str | None = None
    memory_limit: ByteSize | None = None  # for each process
    request_seconds: float = Field(300, gt=0)
    drain_seconds: int = Field(0, ge=0)
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    log_format: Literal["json", "text"] | None = None

    @model_validator(mode="wrap")
    @classmethod
    def _naming_the_variable(cls, given: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        try:
            return validate(given)
        except ValidationError as error:
            fault = error.errors()[0]
            raise Invalid("bad_setting", f"WAVEKIN_{str(fault['loc'][0]).upper()}: {fault['msg']}.") from None
