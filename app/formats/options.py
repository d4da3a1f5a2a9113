"""What a user can say about a file. Whatever is left out is guessed, and the guess is reported under the same name."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

from app import limits

Format = Literal["csv", "ts", "tsf", "arff", "parquet", "arrow", "npy", "jsonl", "xlsx"]
Layout = Literal["rows", "columns", "long"]

_DELIMITERS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


class Reading(BaseModel):
    model_config = ConfigDict(extra="forbid")

    format: Format | None = Field(None, description="In place of the ending of the file's name.")
    layout: Layout | None = Field(None, description="A series a row, a series a column, or (long) a point a row.")
    id_column: str | None = Field(None, description="A column's name or number from 1; several with commas; or none.")
    label_column: str | None = Field(None, description="A column's name or number from 1, last, or none.")
    time_column: str | None = Field(None, description="A column, a date's and a time's with a comma, or none.")
    channel_column: str | None = Field(None, description="The column that names each value's channel, or none.")
    value_columns: str | None = Field(None, description="Columns with commas between them, and ranges as first:last.")
    header: bool | None = Field(None, description="Whether a row names the columns.")
    skip_rows: int | None = Field(None, ge=0, le=10_000, description="Rows above the header, or else above the data.")
    delimiter: str | None = Field(None, description="One character, tab, or space for runs of white space.")
    decimal: Literal[".", ","] | None = Field(None, description="The decimal mark.")
    date_order: Literal["dmy", "mdy", "ymd"] | None = Field(None, description="Of day, month and year in 01/02/03.")
    encoding: str = Field("utf-8-sig", max_length=40, description="Of a text file, such as cp1252 or utf-16.")
    sheet: str | None = Field(None, description="A workbook's sheet, by its name or number from 1.")

    @field_validator("delimiter")
    @classmethod
    def _one_character(cls, delimiter: str | None) -> str | None:
        if delimiter is not None:
            delimiter = _DELIMITERS.get(delimiter, delimiter)
            if len(delimiter) != 1 or not delimiter.isascii() or delimiter.isalnum() or delimiter in '"\r\n\0':
                raise ValueError("use one punctuation mark, tab or space")
        return delimiter

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str) -> str:
        try:
            "text".encode(encoding)
        except LookupError:
            raise ValueError("use an encoding such as utf-8, cp1252 or utf-16") from None
        return encoding


class Importing(Reading):
    filename: str = Field(min_length=1, max_length=limits.TEXT, description="Its ending gives the format.")
    on_conflict: Literal["error", "replace", "append"] = Field(
        "error", description="When an id is taken by a different series."
    )
    id_prefix: str | None = Field(
        None, max_length=limits.TEXT, description="Put before each id, or in place of the file's stem and a hyphen."
    )
    id: str | None = Field(None, min_length=1, max_length=limits.TEXT, description="For a file of one series.")
    length: int | None = Field(None, ge=1, le=limits.LENGTH, description="A setting of the new collection.")
    lengths: Literal["equal", "resample", "any"] | None = Field(None, description="A setting of the new collection.")
    missing: Literal["reject", "interpolate"] | None = Field(None, description="A setting of the new collection.")
    normalize: Literal["zscore", "none"] | None = Field(None, description="A setting of the new collection.")
    group_by: str | None = Field(
        None, min_length=1, max_length=limits.TEXT, description="A setting of the new collection."
    )
    shards: int | None = Field(None, ge=1, le=limits.SHARDS, description="A setting of the new collection.")
