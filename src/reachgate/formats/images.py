"""Images in a tool's result, which a model can read only as a block of its provider's format."""

import base64
import re
from typing import Any, NamedTuple

MAX_IMAGES = 20
MAX_BASE64_LENGTH = 5 * 1024 * 1024
"""Anthropic's limit, which is the lowest."""
# The types that all providers take. Anthropic refuses an image that is not of its declared type.
_SIGNATURES = {
    "image/png": re.compile(rb"\x89PNG\r\n"),
    "image/jpeg": re.compile(rb"\xff\xd8\xff"),
    "image/webp": re.compile(rb"RIFF.{4}WEBP", re.DOTALL),
    "image/gif": re.compile(rb"GIF8[79]a"),
}
# The keys of the type and the data: in MCP's blocks and resources, and in the http adapter.
_KEYS = (("mimeType", "data"), ("mimeType", "blob"), ("content_type", "base64"))
_CONTAINERS = ("content", "contents", "messages", "resource", "structuredContent", "result")


class Image(NamedTuple):
    media_type: str
    data: str
    """The bytes, in base64."""

    @property
    def url(self) -> str:
        return f"data:{self.media_type};base64,{self.data}"


def split_images(result: Any) -> tuple[Any, list[Image]]:
    """A result with a note in place of each image or sound, and the images that can be sent."""
    images: list[Image] = []
    return _without_media(result, images), images


def _without_media(value: Any, images: list[Image]) -> Any:
    if isinstance(value, list):
        return [_without_media(item, images) if isinstance(item, dict) else item for item in value]
    if not isinstance(value, dict):
        return value
    for type_key, key in _KEYS:
        declared, data = value.get(type_key), value.get(key)
        if not (isinstance(data, str) and isinstance(declared, str)):
            continue
        if declared.startswith(("image/", "audio/")) or image_type(data):
            image = _read_image(data)
            if image and image not in images and len(images) < MAX_IMAGES:
                images.append(image)
            subject = "Unless it is attached, it" if image in images else "It"
            size = f"{len(data) * 3 // 4:,} bytes"
            return {**value, key: f"[A file of {size}. {subject} cannot be shown to you.]"}
    inner = {key: _without_media(value[key], images) for key in _CONTAINERS if key in value}
    return value | inner if inner else value


def image_type(data: str) -> str | None:
    """The type of an image in base64, by its first bytes. Servers often declare a wrong one."""
    try:
        start = base64.b64decode(data[:16], validate=True)
    except ValueError:
        return None
    return next((name for name, signature in _SIGNATURES.items() if signature.match(start)), None)


def _read_image(data: str) -> Image | None:
    if len(data) > MAX_BASE64_LENGTH:
        return None
    data = "".join(data.split())
    try:
        base64.b64decode(data, validate=True)
    except ValueError:  # `trim` may have cut it.
        return None
    return Image(media_type, data) if (media_type := image_type(data)) else None
