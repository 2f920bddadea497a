"""Web addresses as attachments."""

import re
from pathlib import PurePosixPath
from urllib.parse import urlsplit

from ..errors import InputError
from .attachment import Attachment
from .files import MIME_TYPES, kind_of

# The address of one video on YouTube, and not of a channel or a search.
_YOUTUBE = re.compile(r"https://((www\.|m\.)?youtube\.com/(watch|shorts/|live/)|youtu\.be/)")
# A page that shows a file, and whose address ends in that file's name.
_PAGE_OF_A_FILE = re.compile(
    r"https?://(?:(?:www\.)?(?:github\.com|gitlab\.com|huggingface\.co)/[^?#]+/blob/(?!.*[?&]raw=)"
    r"|[^/]+/wiki/File:|(?:www\.)?dropbox\.com/.*[?&]dl=0)"
)


def attach_url(url: str) -> Attachment:
    """Google fetches it, never this machine. A page has no block: the model reads it with `url_context`."""
    if _YOUTUBE.match(url):
        return Attachment(url, [{"type": "video", "uri": url}], "YouTube video")
    try:
        mime_type = MIME_TYPES.get(PurePosixPath(urlsplit(url).path).suffix.lower())
    except ValueError as error:
        raise InputError(f"@{url} is not a valid address: {error}.") from None
    if mime_type and not _PAGE_OF_A_FILE.match(url):
        return Attachment(
            url, [{"type": kind_of(mime_type), "mime_type": mime_type, "uri": url}], "fetched by Google"
        )
    return Attachment(url, [], "page, read by Google")
