"""The child process of `ServerProcess`: reads the arguments of `make_source` from stdin, and serves until stdin closes."""

import json
import os
import sys

from ..errors import InteractionsError
from .hosting import Server, make_source

if __name__ == "__main__":
    reply = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # llama.cpp prints
    try:
        with Server(make_source(*json.loads(sys.stdin.readline()))) as server:
            print(json.dumps({"url": server.url, "token": server.token}), file=reply, flush=True)
            sys.stdin.read()
            os._exit(0)
    except InteractionsError as error:
        print(json.dumps({"error": str(error)}), file=reply, flush=True)
