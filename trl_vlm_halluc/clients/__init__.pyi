from .base import Client as Client
from .base import Reply as Reply
from .base import Request as Request
from .base import Status as Status
from .base import ask_all as ask_all
from .load import load_client as load_client
