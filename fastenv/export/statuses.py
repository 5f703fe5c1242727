"""What the library's functions return, beside 0 and a model's own faults."""

from fastenv import batch
from fastenv.model import Model
from fastenv.model.rules import fault_messages

BAD_STATE, BAD_POINTER, BAD_ACTION, BAD_RANGE, RAISED = batch.INVALID, -101, -102, -103, -104
UNKNOWN = "a fault that the model has no message for"


def messages(model: Model, prefix: str) -> dict[int, str]:
    macro = prefix.upper()
    return {
        0: "no error",
        BAD_STATE: "the row is not a state of the model",
        BAD_POINTER: "an array is NULL, is not aligned, or overlaps another",
        BAD_ACTION: f"an action must be from 0 to {macro}_NUM_ACTIONS - 1",
        BAD_RANGE: f"first_episode + count must be at most 2^32, and step from 1 to {macro}_MOST_STEPS",
        RAISED: "the model's code raised an exception",
        **fault_messages(model),
    }
