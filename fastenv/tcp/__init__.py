"""TCP's state machines as models, and the means to describe another protocol in the same way."""

from fastenv.tcp.machines import NAMES, machine, model, parameters
from fastenv.tcp.protocol import Machine, Move, PeerMove, Step

__all__ = ["NAMES", "Machine", "Move", "PeerMove", "Step", "machine", "model", "parameters"]
