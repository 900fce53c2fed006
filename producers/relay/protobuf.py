"""Protobuf records as plain fields, by classes that are made from a registry's schema as it is met."""

import base64
import binascii
import io
import re
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from functools import cache, cached_property
from pathlib import Path
from typing import Any, Final

from confluent_kafka.schema_registry import Schema
from confluent_kafka.schema_registry.common.serde import SchemaId
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer
from google.protobuf import descriptor_pool
from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet
from google.protobuf.json_format import MessageToDict
from google.protobuf.message_factory import GetMessageClass

ROOT: Final = "registered-schema.proto"
IMPORT: Final = re.compile(r"""\bimport\s+(?:public\s+|weak\s+)?["']([^"']+)["']""")


class ProtobufDecoder:
    def __init__(self, schema: Schema, imports: Mapping[str, Schema]) -> None:
        self._schemas = {**imports, ROOT: schema}
        self._files: dict[str, Any] = {}
        """Each after those that it imports."""
        self._deserializers: dict[tuple[int, ...], ProtobufDeserializer] = {}

    def __call__(self, value: bytes) -> Any:
        frame = SchemaId("PROTOBUF")
        frame.from_bytes(io.BytesIO(value))
        path = tuple(frame.message_indexes or ())
        if path not in self._deserializers:
            self._deserializers[path] = ProtobufDeserializer(self._message_class(path))
        return _fields(self._deserializers[path](value))

    def _message_class(self, path: tuple[int, ...]) -> Any:
        """The frame says which of the file's messages it holds, by the place of each in the one around it."""
        if isinstance(self._pool, str):
            raise ValueError(self._pool)
        file = self._files[ROOT]
        names, messages = [file.package], file.message_type
        for place in path:
            names.append(messages[place].name)
            messages = messages[place].nested_type
        return GetMessageClass(self._pool.FindMessageTypeByName(".".join(filter(None, names))))

    @cached_property
    def _pool(self) -> Any:
        """Or why there is none, so that a bad schema is not compiled again for each record."""
        pool = descriptor_pool.DescriptorPool()
        try:
            self._load(ROOT)
            for file in self._files.values():
                pool.Add(file)
        except (ValueError, TypeError) as error:
            return str(error)
        return pool

    def _load(self, name: str) -> None:
        if name in self._files:
            return
        text = ""
        if name in self._schemas:
            text = self._schemas[name].schema_str or ""
            file = _serialized(text)
        elif (file := _well_known(name)) is None:
            return  # the compiler names it, unless it stands in a comment
        for imported in IMPORT.findall(text) if file is None else file.dependency:
            self._load(imported)
        self._files[name] = _compiled(text, list(self._files.values())) if file is None else file
        self._files[name].name = name


def _serialized(text: str) -> Any:
    """Some clients register a descriptor in place of the text, and some registries hand it on so."""
    try:
        return FileDescriptorProto.FromString(base64.b64decode(text, validate=True))
    except binascii.Error:
        return None


def _well_known(name: str) -> Any:
    """Google's and Confluent's own types, which confluent-kafka has loaded."""
    try:
        return FileDescriptorProto.FromString(descriptor_pool.Default().FindFileByName(name).serialized_pb)
    except KeyError:
        return None


def _compiled(text: str, imports: list[Any]) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, ROOT).write_text(text, "utf-8")
        Path(folder, "imports").write_bytes(FileDescriptorSet(file=imports).SerializeToString())
        arguments = ["-I.", "--descriptor_set_in=imports", "--descriptor_set_out=compiled", ROOT]
        command = [sys.executable, "-m", "grpc_tools.protoc", *arguments]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        if done.returncode:
            raise ValueError(f"it does not compile: {done.stderr.strip()}")
        (file,) = FileDescriptorSet.FromString(Path(folder, "compiled").read_bytes()).file
    return file


def _fields(message: Any) -> Any:
    """A number that was never set must not become the id 0, while an enum's first value is a real one.

    `MessageToDict` gives either both or neither.
    """
    if message.DESCRIPTOR.full_name.startswith("google.protobuf."):
        return MessageToDict(message)
    record: dict[str, Any] = dict(_first_values(message.DESCRIPTOR))
    for field, value in message.ListFields():
        if field.message_type and field.message_type.GetOptions().map_entry:
            entry = field.message_type.fields_by_name["value"]
            record[field.name] = {str(key): _value(entry, one) for key, one in value.items()}
        else:
            record[field.name] = (
                [_value(field, one) for one in value] if field.is_repeated else _value(field, value)
            )
    return record


def _value(field: Any, value: Any) -> Any:
    if field.enum_type and (named := field.enum_type.values_by_number.get(value)):
        return named.name
    return _fields(value) if field.message_type else value


@cache
def _first_values(message_type: Any) -> dict[str, str]:
    enums = [f for f in message_type.fields if f.enum_type and not (f.has_presence or f.is_repeated)]
    return {field.name: _value(field, field.default_value) for field in enums}
