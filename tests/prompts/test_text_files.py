"""A file's text arrives as it is, and an edit keeps the file's form."""

import pytest
from harness import TOKEN, call, results, write

from jupyter_interactions.text_files import decode

JAPANESE = "名前,住所\r\n山田太郎,東京都の北にある町です\r\n"
TEXTS = [
    ("A,≤0.05", "utf-8"),
    ("Muñoz", "cp1252"),
    ("Größe,Preis\r\n5 €,été\r\n", "cp1252"),
    ("x" * 300_000 + "é", "utf-8"),
    ("\x1b[31mred\x1b[0m", "utf-8"),
    ("Привет, как дела? Всё хорошо.", "cp1251"),
    (JAPANESE, "cp932"),
    (JAPANESE, "utf-8-sig"),
    (JAPANESE, "utf-16"),
]


@pytest.mark.parametrize(("text", "encoding"), TEXTS, ids=[encoding for _, encoding in TEXTS])
def test_text_is_read_and_written_back_unchanged(text, encoding):
    file = decode(data := text.encode(encoding))
    assert file.content == text
    assert file.encode(text) == data


def test_the_attached_line_names_an_encoding_other_than_utf_8(nb, server):
    write(nb.folder, {"a.csv": "A,≤0.05", "b.csv": "Muñoz".encode("cp1252"), "c.csv": "plain"})
    run = nb.run("%gemini See @a.csv @b.csv @c.csv")
    assert [block["text"].split("\n")[1] for block in server.bodies[0]["input"][0]["content"][:2]] == [
        "A,≤0.05",
        "Muñoz",
    ]
    assert "@b.csv (text, read as Windows-1252" in run.text
    assert run.text.count("read as") == 1


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp932", "utf-16", "utf-16-be"])
def test_tools_read_search_and_write_in_the_files_own_form(nb, server, encoding):
    def saved(text):
        return ("\ufeff" + text if encoding == "utf-16-be" else text).encode(encoding)

    write(nb.folder, {"a.csv": saved(JAPANESE), "b.csv": saved(JAPANESE)})
    calls = [
        call("read_file", file_path="a.csv"),
        call("grep_search", pattern="山田", names_only=True),
        call("replace", file_path="a.csv", old_string="住所\n山田", new_string="住所\n田中"),
        call("write_file", file_path="b.csv", content="名前\n田中\n"),
    ]
    server.rules.append({"call": calls})
    nb.run("%agent -y go")
    assert [text for text, _ in results(server)[:2]] == [JAPANESE.replace("\r", "").strip(), "a.csv\nb.csv"]
    assert (nb.folder / "a.csv").read_bytes() == saved(JAPANESE.replace("山田", "田中"))
    assert (nb.folder / "b.csv").read_bytes() == saved("名前\r\n田中\r\n")


def test_a_character_that_the_encoding_lacks_is_refused_and_ascii_takes_any(nb, server):
    write(nb.folder, {"a.txt": "Muñoz".encode("cp1252"), "b.txt": "plain"})
    server.rules.append(
        {"call": [call("write_file", file_path=name, content="≤") for name in ("a.txt", "b.txt")]}
    )
    nb.run("%agent -y go")
    assert "has no '≤'" in results(server)[0][0]
    assert [(nb.folder / name).read_bytes() for name in ("a.txt", "b.txt")] == [b"Mu\xf1oz", "≤".encode()]


def test_a_key_file_as_powershell_saves_it(nb):
    write(nb.folder, {".env": f"GEMINI_API_KEY={TOKEN}\r\n".encode("utf-16")})
    nb.restart(GEMINI_API_KEY=None)
    assert "A scripted answer" in nb.run("%gemini a").text


@pytest.mark.parametrize("ripgrep", [True, False])
def test_a_search_reads_utf_16_with_no_mark(nb, server, ripgrep):
    write(nb.folder, {"a.txt": "The marsh was dry that year.\n".encode("utf-16-le")})
    server.rules.append({"call": [call("grep_search", pattern="marsh")]})
    nb.restart(**({} if ripgrep else {"PATH": ""}))
    nb.run("%agent go")
    assert results(server)[0][0] == "a.txt:1: The marsh was dry that year."


def test_a_key_file_with_the_key_alone_gets_an_example(nb):
    write(nb.folder, {".env": TOKEN + "\n"})
    nb.restart(GEMINI_API_KEY=None)
    message = nb.fails("%gemini a")
    assert "Write that line as: GEMINI_API_KEY=your-key" in message and TOKEN not in message
