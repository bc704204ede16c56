"""The names under which records are stored in model files."""

from typing import Any, ClassVar


class RecordSchema:
    """The stored form of one class, which no rename of the class or of its fields changes.

    A class that can be saved assigns one to its attribute ``schema``, which registers it. A key
    that an older file lacks takes the default of its field.

    Parameters
    ----------
    record_type : str
        The ``type`` in the file.
    *keys : str
        Keys in the file whose fields have the same name.
    **renamed_keys : str
        Other keys in the file, each with the name of its field.
    """

    registry: ClassVar[dict[str, RecordSchema]] = {}

    def __init__(self, record_type: str, /, *keys: str, **renamed_keys: str) -> None:
        self.record_type = record_type
        self.fields = {key: key for key in keys} | renamed_keys

    def __set_name__(self, owner: type, name: str) -> None:
        self.record_class = owner
        self.registry[self.record_type] = self

    def get_values(self, record: Any) -> dict[str, Any]:
        """The record's values by their keys in the file."""
        return {key: getattr(record, field) for key, field in self.fields.items()}

    def build_record(self, values: dict[str, Any]) -> Any:
        """The record that has these values."""
        return self.record_class(**{self.fields[key]: value for key, value in values.items()})
