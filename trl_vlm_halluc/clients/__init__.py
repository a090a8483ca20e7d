"""Ask a model about an image: local, OpenAI-compatible or Anthropic."""

lazy from .base import Client, Reply, Request, Status, ask_all
lazy from .load import load_client
lazy from .unfinished import forget_replies, resuming

__all__ = ["Client", "Reply", "Request", "Status", "ask_all", "forget_replies", "load_client", "resuming"]
