"""The searches that Google suggests with an answer."""

from html.parser import HTMLParser

from ..steps import StepDict


class _LinkReader(HTMLParser):
    """Collects the links in a piece of HTML, as label and URL."""

    def __init__(self) -> None:
        super().__init__()
        self.links: dict[str, str] = {}
        self._url: str | None = None

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._url = None
        if tag == "a":
            self._url = dict(attrs).get("href")

    def handle_data(self, data: str) -> None:
        if self._url and data.strip():
            self.links[data.strip()] = self._url
            self._url = None


def suggestions(steps: list[StepDict]) -> dict[str, str]:
    """Google's search suggestions, as label and URL. They arrive as HTML, of which only the links are kept."""
    links: dict[str, str] = {}
    for step in steps:
        if step.get("type") != "google_search_result" or not isinstance(step.get("result"), list):
            continue
        for result in step["result"]:
            if isinstance(result, dict):
                reader = _LinkReader()
                reader.feed(str(result.get("search_suggestions", "")))
                links.update(reader.links)
    return links
