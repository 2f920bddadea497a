"""`%gemini_key`: takes the API key from the user, without showing it or putting it in the notebook."""

import getpass

from ..api.keys import ENTERED, KEYS_AT, find_key, forget_entered_key, save_entered_key
from ..errors import InputError
from ..masking import remember_key
from ..session.session import Session
from ..views.output import say


def run_key_command(session: Session, line: str) -> None:
    command = line.strip()
    if command == "forget":
        say("The saved key is deleted." if forget_entered_key() else "No key was saved.")
    elif command not in ("", "new"):
        remember_key(command)
        raise InputError(
            "%gemini_key takes `new`, `forget` or nothing, and asks for the key itself. Nothing was saved.\n"
            "If you typed a key in this cell, delete it, since the cell is saved with the notebook."
        )
    elif not command and (found := find_key(session.folder)):
        say(f"There is a key already, from {found[1]}. `%gemini_key new` enters another.")
    elif not session.frontend.can_ask:
        say("Nobody is there to enter a key.")
    else:
        _enter(session)


def _enter(session: Session) -> None:
    typed = getpass.getpass(f"Your key from {KEYS_AT} (Enter skips): ")
    key = typed.strip().rpartition("_API_KEY=")[2].strip("\"'“”‘’")
    if not key:
        say("Nothing was saved.")
        return
    save_entered_key(key)
    found = find_key(session.folder)
    if found and found[1] != ENTERED:
        say(f"The key is saved, but the one from {found[1]} is used. Remove that one to use this.")
    else:
        say("The key is saved for all your notebooks, outside this folder, where only you can read it.")
