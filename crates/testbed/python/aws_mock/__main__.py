"""`python -m aws_mock PORT SETTINGS`, where SETTINGS is the JSON form of `Settings`."""

import gc
import json
import sys

from .account import Account, Settings
from .gateway import Gateway
from .seed import seed
from .server import serve

port, settings = int(sys.argv[1]), Settings(**json.loads(sys.argv[2]))
# Loading moto makes millions of objects that never die, and looking through them would double the time of a start.
gc.disable()
account = Account(settings, url=f"http://127.0.0.1:{port}")
seed(account)
gc.freeze()
gc.enable()
serve(Gateway(account), port)
