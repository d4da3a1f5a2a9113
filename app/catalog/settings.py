"""The settings of a collection."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from app import limits
from app.kernels.rows import Shape, shape_of

NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,127}$"


class Strict(BaseModel):
    """Input from users: nothing is coerced, and an unknown field is an error, so that typos show."""

    model_config = ConfigDict(strict=True, extra="forbid", allow_inf_nan=False)


Text = Annotated[str, Field(min_length=1, max_length=limits.TEXT)]


class Settings(Strict):
    length: int | None = Field(None, ge=1, le=limits.LENGTH, description="By default, that of the first series.")
    channels: int | None = Field(None, ge=1, le=limits.CHANNELS, description="By default, that of the first series.")
    normalize: Literal["zscore", "none"] = "zscore"
    lengths: Literal["equal", "resample", "any"] = Field("equal", description="any is for recordings, which can grow.")
    missing: Literal["reject", "interpolate"] = "reject"
    channel_names: list[Text] | None = Field(None, min_length=1, max_length=limits.CHANNELS)
    group_by: Text | None = Field(None, description="A metadata key whose groups tuning and evaluation never split.")
    shards: int = Field(1, ge=1, le=limits.SHARDS, description="More than one needs Ray.")

    @model_validator(mode="after")
    def _recordings_have_no_length(self) -> Self:
        if self.lengths == "any" and self.length is not None:
            raise ValueError('with "lengths": "any", leave length out')
        return self

    def shape(self) -> Shape:
        zscore, gaps = self.normalize == "zscore", self.missing == "interpolate"
        return shape_of(self.channels or 1, self.length or 1, zscore=zscore, gaps=gaps)
