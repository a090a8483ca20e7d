"""Reading a user's XML file."""

from pathlib import Path
lazy from xml.etree import ElementTree

from trl_vlm_halluc.errors import InputError
from trl_vlm_halluc.storage.text import read_text


def parse_xml(path: Path) -> ElementTree.Element:
    text = read_text(path).lstrip()
    if "<!ENTITY" in text:  # the only way for XML to expand without bound, or to take in another file
        raise InputError(f"{path} declares XML entities, which are not read.")
    try:
        return ElementTree.fromstring(text)
    except ElementTree.ParseError as error:
        raise InputError(f"{path} is not valid XML: {error}.") from None
