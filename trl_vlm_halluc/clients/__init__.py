"""Ask a model about an image: local, OpenAI-compatible or Anthropic."""

lazy from .base import Client, Reply, Request, Status, ask_all
lazy from .load import load_client
lazy from .unfinished import resuming

__all__ = ["Client", "Reply", "Request", "Status", "ask_all", "load_client", "resuming"]
