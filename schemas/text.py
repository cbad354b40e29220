"""Small text files that people edit."""

import json
from pathlib import Path


def read_text(path: Path, errors: str = "strict") -> str:
    """UTF-8, or the UTF-16 that Windows PowerShell writes."""
    content = path.read_bytes()
    return content.decode(json.detect_encoding(content), errors)
